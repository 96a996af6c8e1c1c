import json
import random
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    random.seed(config.seed)
    out = Path(HydraConfig.get().runtime.output_dir)
    loss = config.optimizer.lr + random.random()
    (out / "metrics.json").write_text(json.dumps({"val": {"loss": loss}}))


main()
