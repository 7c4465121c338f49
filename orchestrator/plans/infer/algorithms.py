"""Algorithms on graphs whose nodes are 0, 1, 2... and whose edges point at prerequisites."""

from collections.abc import Collection, Sequence
from heapq import heappop, heappush

Needs = Sequence[Collection[int]]


def topological(needs: Needs, preferred: Needs = ()) -> list[int]:
    """Prerequisites first, otherwise lowest first. `preferred` edges are broken if they form a cycle.

    Nodes on or behind a cycle of `needs` are left out.
    """
    unmet = [len(each) for each in needs]
    unmet_preferred = [len(each) for each in preferred] or [0] * len(needs)
    dependents, preferred_dependents = _reversed(needs, len(needs)), _reversed(preferred, len(needs))
    needed_early = {other for node, each in enumerate(needs) for other in each if other > node}

    def rank(node: int) -> tuple[bool, bool, int]:
        # If a preferred edge must be broken, choose one of a node that an earlier node needs.
        breaks_edge = unmet_preferred[node] > 0
        return breaks_edge, breaks_edge and node not in needed_early, node

    ready = sorted(rank(node) for node in range(len(needs)) if not unmet[node])
    placed: dict[int, None] = {}
    while ready:
        node = heappop(ready)[-1]
        if node in placed:
            continue
        placed[node] = None
        for counts, waiting in ((unmet, dependents[node]), (unmet_preferred, preferred_dependents[node])):
            for dependent in waiting:
                counts[dependent] -= 1
                if not unmet[dependent] and not counts[dependent]:
                    heappush(ready, rank(dependent))
    return list(placed)


def cycle(needs: Needs) -> list[int]:
    """One cycle, in which each node needs the next and the last needs the first. Empty if there is none."""
    stuck = set(range(len(needs))).difference(topological(needs))
    if not stuck:
        return []
    path: dict[int, int] = {}
    node = min(stuck)
    while node not in path:
        path[node] = len(path)
        node = min(stuck.intersection(needs[node]))
    return list(path)[path[node] :]


def components(needs: Needs) -> list[list[int]]:
    """The strongly connected components (Kosaraju's algorithm, without recursion)."""
    finished: list[int] = []
    seen: set[int] = set()
    stack = [(node, False) for node in range(len(needs))]
    while stack:
        node, leaving = stack.pop()
        if leaving:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((other, False) for other in needs[node])
    dependents = _reversed(needs, len(needs))
    found = []
    for root in reversed(finished):
        if root in seen:
            seen.remove(root)
            members = [root]
            for member in members:
                fresh = seen.intersection(dependents[member])
                seen -= fresh
                members.extend(fresh)
            found.append(sorted(members))
    return sorted(found)


def _reversed(needs: Needs, size: int) -> list[list[int]]:
    """For each node, the nodes that need it."""
    dependents: list[list[int]] = [[] for _ in range(size)]
    for node, prerequisites in enumerate(needs):
        for prerequisite in prerequisites:
            dependents[prerequisite].append(node)
    return dependents
