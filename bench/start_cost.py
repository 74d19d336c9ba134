"""What a plain preload adds to a program that no rule concerns, and that never calls dlopen."""

from __future__ import annotations

import os
import statistics
import tempfile
from pathlib import Path

from measure import ROOT, Variant, added_ms, arguments, compile_c, guarded_env, interleave, plain_env

LIBRARIES = 50


def main() -> None:
    options = arguments(__doc__, rounds=1000).parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        guarded = guarded_env(options.build, root / "logs")
        with_policy = {**guarded, "TORCHGUARD_POLICY": str(ROOT / "examples/policies/atlas.toml")}
        libraries = [compile_c(root / f"lib{i}.so", "", "-shared", "-fPIC") for i in range(LIBRARIES)]
        large = compile_c(root / "large", "int main(void) {}", "-Wl,--no-as-needed", *libraries)
        os.chdir(root)
        for title, program in (("/bin/true", "/bin/true"), (f"{LIBRARIES} libraries", str(large))):
            bare = Variant("unguarded", [program], plain_env())
            others = [Variant("no policy file", [program], guarded), Variant("atlas.toml", [program], with_policy)]
            interleave([bare, *others], options.rounds)
            print(f"{title}: {1000 * statistics.median(bare.seconds):.2f} ms unguarded")
            for variant in others:
                print("  {}: +{:.2f} ms ({:.2f} to {:.2f})".format(variant.name, *added_ms(variant, bare)))
        if (root / "logs").exists():
            raise SystemExit("a log was written")


if __name__ == "__main__":
    main()
