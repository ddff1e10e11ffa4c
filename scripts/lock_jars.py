"""Write the lock of the local server's jars: `python scripts/lock_jars.py 5.26.30`. Needs Maven."""

import argparse
import hashlib
import subprocess
import tempfile
from pathlib import Path

LOCK = Path(__file__).parent.parent / "pathrec/store/local/jars.lock"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>lock</groupId><artifactId>lock</artifactId><version>1</version>
<dependencies><dependency>
<groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{version}</version>
</dependency></dependencies></project>"""


def resolve(version: str) -> list[str]:
    """A line for each jar of the runtime closure: its SHA-256, then group:artifact:version[:classifier]."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pom.xml").write_text(POM.format(version=version))
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:list"
        options = ["-DincludeScope=runtime", "-DoutputAbsoluteArtifactFilename", "-DoutputFile=jars.txt"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", goal, *options], cwd=folder, check=True)
        listed = Path(folder, "jars.txt").read_text().splitlines()
    jars = {}
    for line in (line for line in listed if ":jar:" in line):
        group, artifact, _, *classifier, number, _, path = line.split(" -- ")[0].strip().split(":")
        jars[":".join([group, artifact, number, *classifier])] = hashlib.sha256(Path(path).read_bytes())
    return [f"{digest.hexdigest()} {coordinates}" for coordinates, digest in sorted(jars.items())]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    parser.add_argument("--out", type=Path, default=LOCK)
    arguments = parser.parse_args()
    arguments.out.write_text("\n".join(resolve(arguments.version)) + "\n")
