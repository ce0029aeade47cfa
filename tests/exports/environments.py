"""A clean environment that needs no package registry."""

from importlib.metadata import distribution

from packaging.requirements import Requirement


def link_packages(site, requirements):
    """Link some installed packages into a folder, with what they require. `python -I -S` then sees no others."""
    wanted, seen = list(map(Requirement, requirements)), set()
    while wanted:
        requirement = wanted.pop()
        package = distribution(requirement.name)
        if (package.name, *requirement.extras) in seen:
            continue
        seen.add((package.name, *requirement.extras))
        for top in {line.partition(",")[0].partition("/")[0] for line in package.read_text("RECORD").splitlines()}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
        for need in map(Requirement, package.requires or ()):
            if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *requirement.extras)):
                wanted.append(need)
    return site
