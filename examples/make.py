"""Write the example files. Every vote in them is simulated, and every name is made up."""

from pathlib import Path

import numpy as np
import pandas as pd

import cwfast as cw

HERE = Path(__file__).parent
REGIONS = {
    "North": (0.4, 900_001),
    "East": (0.8, 400_001),
    "South": (1.0, 50_001),
    "West": (1.2, 6001),
    "Isles": (1.6, 1501),
}
PARTIES = {"Amber": (1.5, 48), "Jade": (1.2, 35), "Violet": (0.7, 17)}


def council(rng, ballots=60):
    model = cw.CurieWeiss(*zip(*REGIONS.values(), strict=True))
    voted = (model.population * rng.uniform(0.6, 0.8, (ballots, 1))).astype(int)
    margins = model.subset(voted).sample_margins(1, rng=rng)[0]
    columns = {
        "ballot": np.arange(1, ballots + 1).repeat(len(REGIONS)),
        "group": list(REGIONS) * ballots,
        "yes": ((voted + margins) // 2).ravel(),
        "no": ((voted - margins) // 2).ravel(),
        "population": np.tile(model.population, ballots),
    }
    return pd.DataFrame(columns)


def parliament(rng, ballots=40):
    model = cw.CurieWeiss(*zip(*PARTIES.values(), strict=True))
    votes = np.where(model.sample_votes(ballots, rng=rng).T > 0, "y", "n")
    votes[rng.random(votes.shape) < 0.05] = "?"
    table = pd.DataFrame(votes, columns=[f"bill {i + 1}" for i in range(ballots)])
    table.insert(0, "party", np.repeat(list(PARTIES), model.population))
    table.insert(0, "member", [f"seat {i + 1}" for i in range(len(table))])
    return table


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    council(rng).to_csv(HERE / "simulated-council.csv", index=False)
    parliament(rng).to_csv(HERE / "simulated-parliament.csv", index=False)
