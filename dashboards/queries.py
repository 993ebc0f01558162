"""The PromQL that alerts and panels share, so that a panel shows what its alert saw."""

BUDGET = "(1 - max by (workflow) (onetake_slo_target_ratio))"
"""The share of each workflow's jobs that may miss its SLO."""


def total(expr: str, *, by: str = "") -> str:
    return f"sum by ({by}) ({expr})" if by else f"sum({expr})"


def increase(series: str, window: str, *, by: str = "") -> str:
    return total(f"increase({series}[{window}])", by=by)


def rate(series: str, *, by: str = "") -> str:
    return total(f"rate({series}[$__rate_interval])", by=by)


def quantile(share: float, buckets: str, *, by: str = "") -> str:
    return f"histogram_quantile({share}, {rate(buckets, by=f'le, {by}' if by else 'le')})"


def missed_share(window: str, selector: str = 'workflow!=""') -> str:
    missed = increase(
        f'onetake_slo_jobs_total{{{selector}, result="missed"}}', window, by="workflow"
    )
    judged = increase(f"onetake_slo_jobs_total{{{selector}}}", window, by="workflow")
    return f"({missed} / {judged})"
