"""Usage: count_results.py JUNIT_FILE

Prints how many tests passed and how many failed. A skipped test is neither.
"""

import sys
from xml.etree import ElementTree


def main() -> None:
    passed = failed = 0
    for case in ElementTree.parse(sys.argv[1]).iter("testcase"):
        outcomes = {child.tag for child in case}
        if outcomes & {"failure", "error"}:
            failed += 1
        elif "skipped" not in outcomes:
            passed += 1
    print(passed, failed)


if __name__ == "__main__":
    main()
