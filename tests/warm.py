"""Compile the kernels once, in two processes, so that the test workers do not each do it."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def engine():
    import covary

    covary.load(Path(__file__).parent.parent / "models" / "reactor")


def estimators():
    from covary_training import MARS, NLFA
    from covary_training.reactor import simulate

    x = simulate(300, lab_every=1)
    y = x.pop("concentration")
    MARS(max_degree=2).fit(x, y).predict(x)
    NLFA(2, 2, max_iter=2).fit(x, y).predict(x)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        for job in [pool.submit(engine), pool.submit(estimators)]:
            job.result()
