"""Runs a state machine over a project folder from a fixed opening, which is played only once."""

import copy
import shutil

from hypothesis import settings
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test


class Machine(RuleBasedStateMachine):
    """All its state is in the attributes that `begin` sets, and in the folder that holds its project."""

    def begin(self, lab):
        raise NotImplementedError

    def check(self):
        """The invariant."""
        raise NotImplementedError

    def open(self, lab, opening):
        """Each step of an opening is the name of a rule, and its arguments."""
        self.begin(lab)
        for name, *arguments in opening:
            getattr(self, name)(*arguments)
            self.check()


def explore(machine, lab, opening, *, sequences, steps):
    """Each sequence starts from a copy of what the opening left, in the same place, since git keeps paths."""
    folder, first = lab.root.parent, machine()
    of_hypothesis = set(vars(first))
    first.open(lab, opening)
    state = {name: value for name, value in vars(first).items() if name not in of_hypothesis}
    opened = shutil.copytree(folder, f"{folder}-opened")

    def after_the_opening():
        shutil.rmtree(folder)
        shutil.copytree(opened, folder)
        vars(fresh := machine()).update(copy.deepcopy(state))
        return fresh

    budget = settings(max_examples=sequences, stateful_step_count=steps, phases=["generate"])
    run_state_machine_as_test(after_the_opening, settings=budget)
