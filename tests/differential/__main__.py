"""Compare generated graphs with LangGraph: python tests/differential [COUNT] [FIRST_SEED]"""

import argparse
import sys

from transcripts import compare

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("count", type=int, nargs="?", default=2000)
parser.add_argument("first_seed", type=int, nargs="?", default=0)
args = parser.parse_args()

differing = 0
for seed in range(args.first_seed, args.first_seed + args.count):
    if found := compare(seed):
        differing += 1
        print(found, flush=True)
print(f"{args.count - differing} of {args.count} graphs agree")
sys.exit(bool(differing))
