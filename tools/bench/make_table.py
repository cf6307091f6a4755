"""Prints a table of inputs and a target: Friedman's first function of five of them, with noise of sigma 1."""

import argparse
import math
import random

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", type=int)
parser.add_argument("--inputs", type=int, default=19)
flags = parser.parse_args()
if flags.inputs < 5:
    parser.error("--inputs must be at least 5")
draw = random.Random(0)
print(*(f"x{i}" for i in range(flags.inputs)), "y", sep=",")
for _ in range(flags.rows):
    x = [draw.random() for _ in range(flags.inputs)]
    y = 10 * math.sin(math.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4] + draw.gauss(0, 1)
    print(",".join(f"{value:.6f}" for value in (*x, y)))
