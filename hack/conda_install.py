"""Installs conda-forge packages into a folder, so that the user needs no conda client."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(specs: list[str], prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", type=Path, help="a file with one package and its version on each line")
    parser.add_argument("prefix", type=Path, help="where to install")
    parser.add_argument("cache", type=Path, help="where to download")
    args = parser.parse_args()
    asyncio.run(install(args.specs.read_text().splitlines(), args.prefix, args.cache))
    # On a busy machine, rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
