from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate


@task
def quiz():
    samples = [
        Sample(id=f"q{i}", input="Say a word.", target=t) for i, t in enumerate(["output", "cat", "default"])
    ]
    return Task(dataset=samples, solver=generate(), scorer=includes())
