import argparse

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--out")
options = parser.parse_args()
environments = make_vec_env("CartPole-v1", n_envs=2, seed=options.seed, monitor_dir=options.out)
model = PPO("MlpPolicy", environments, n_steps=32, n_epochs=1, seed=options.seed)
model.set_logger(configure(options.out, ["csv"]))
model.learn(192)
