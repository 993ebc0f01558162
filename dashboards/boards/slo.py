"""How do jobs end, and is each workflow keeping its promise?"""

from dashboards.grafana import WORKFLOW, Board, chart, figure
from dashboards.queries import BUDGET, missed_share, quantile, rate

_ENDED = f"onetake_jobs_ended_total{{{WORKFLOW}}}"
_TIMED_OUT = f'onetake_jobs_ended_total{{{WORKFLOW}, outcome="client_deadline"}}'
_DURATION = f"onetake_job_duration_seconds_bucket{{{WORKFLOW}}}"

BOARD = Board(
    "onetake-slo",
    "onetake / SLO overview",
    {
        "In the chosen time range": [
            figure(
                "Jobs that met the SLO",
                "Bad input and cancels on request are left out.",
                "percentunit",
                f"1 - {missed_share('$__range', WORKFLOW)} >= 0",
                legend="{{workflow}}",
                red_from=None,
            ),
            figure(
                "Error budget spent",
                "100% is as many misses as the workflow's target allows.",
                "percentunit",
                f"{missed_share('$__range', WORKFLOW)} / {BUDGET} >= 0",
                legend="{{workflow}}",
                red_from=1,
            ),
        ],
        "Endings": [
            chart(
                "Jobs in and out",
                "If endings fall behind submissions, work is piling up.",
                "ops",
                {
                    "submitted": rate(f"onetake_jobs_submitted_total{{{WORKFLOW}}}"),
                    "{{outcome}}": rate(_ENDED, by="outcome"),
                },
            ),
            chart(
                "Burn rate",
                "1 spends the budget exactly. Alerts fire at 14.4 over 1h, and at 6 over 6h.",
                "none",
                {
                    f"{{{{workflow}}}} {window}": f"{missed_share(window, WORKFLOW)} / {BUDGET}"
                    for window in ("5m", "1h", "6h")
                },
            ),
        ],
        "Time": [
            chart(
                "Upload to ending",
                "Every ending counts, so timeouts show at the deadline.",
                "s",
                {
                    "{{workflow}} median": quantile(0.5, _DURATION, by="workflow"),
                    "{{workflow}} p99": quantile(0.99, _DURATION, by="workflow"),
                },
            ),
            chart(
                "Share of jobs cut by their deadline",
                "`onetake doctor` says whether the deadline, capacity, adapter or input is why.",
                "percentunit",
                {
                    "{{workflow}}": f"{rate(_TIMED_OUT, by='workflow')}"
                    f" / {rate(_ENDED, by='workflow')}"
                },
            ),
            chart(
                "Deadlines passed",
                "With enforced=false the job went on: this is what a rollout would have cut.",
                "ops",
                {
                    "{{workflow}} enforced={{enforced}}": rate(
                        f"onetake_deadlines_expired_total{{{WORKFLOW}}}", by="workflow, enforced"
                    )
                },
            ),
        ],
    },
)
