"""The synergy study: does a language model score an idiom above what its verb and its noun account for?"""
