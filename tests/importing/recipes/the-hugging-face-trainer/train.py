import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, HfArgumentParser, Trainer, TrainingArguments, set_seed

SMALL = "--max_steps 6 --logging_steps 2 --eval_strategy steps --eval_steps 3 --save_strategy no --use_cpu"
parser = HfArgumentParser(TrainingArguments)
[options] = parser.parse_args_into_dataclasses([*SMALL.split(), "--report_to", "none", *sys.argv[1:]])
set_seed(options.seed)
model = GPT2LMHeadModel(GPT2Config(vocab_size=16, n_embd=8, n_layer=1, n_head=1))
data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(16, (16, 8))]
trainer = Trainer(model, options, train_dataset=data, eval_dataset=data)
trainer.train()
trainer.save_state()
trainer.save_metrics("eval", trainer.evaluate())
