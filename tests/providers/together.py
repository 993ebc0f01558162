"""Runs a module's cases at the same time, since most of each is spent waiting."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest


def case(*names):
    """Makes a test of `function(rig)` for each named rig.

    A case that yields goes on once the providers role has been killed and started again.
    """

    def make(function):
        @pytest.mark.parametrize("name", names)
        def test(name, outcomes):
            outcomes[function, name].result()

        test.case = function
        return test

    return make


def play(request, rigs, restart):
    """Run the cases that were selected in the module, and give each one's future."""
    selected = [
        (item.function.case, item.callspec.params["name"])
        for item in request.session.items
        if item.module is request.module and hasattr(item.function, "case")
    ]
    outcomes, paused = {}, {}
    with ThreadPoolExecutor(len(selected) + 1) as threads:
        for function, name in selected:
            if inspect.isgeneratorfunction(function):
                paused[function, name] = function(rigs[name])
            else:
                outcomes[function, name] = threads.submit(function, rigs[name])
        _failures(outcomes)
        outcomes |= {key: threads.submit(next, steps) for key, steps in paused.items()}
        failed = _failures(outcomes)
        if paused and (restarted := threads.submit(restart)).exception():
            return outcomes | dict.fromkeys(paused, restarted)
        for key in paused.keys() - failed:
            outcomes[key] = threads.submit(list, paused[key])
    return outcomes


def _failures(outcomes):
    return {key for key, outcome in outcomes.items() if outcome.exception()}
