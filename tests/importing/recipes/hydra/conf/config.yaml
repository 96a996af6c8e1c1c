defaults:
  - optimizer: sgd
  - _self_
seed: 0
