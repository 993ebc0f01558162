from tests.providers.stand_ins.scripts import Answer
from tests.providers.stand_ins.server import RAW_TEXT, StandIn

_WORDS = {
    "queued": "PENDING",
    "running": "RUNNING",
    "succeeded": "SUCCEEDED",
    "empty": "SUCCEEDED",
    "failed": "FAILED",
    "filtered": "FAILED",
    "cancelled": "CANCELLED",
    "aborted": "CANCELLED",
}


class Runway(StandIn):
    kind = "runway"
    routes = (
        ("submit", "POST", "/v1/text_to_video"),
        ("submit", "POST", "/v1/image_to_video"),
        ("status", "GET", "/v1/tasks/{id}"),
        ("cancel", "DELETE", "/v1/tasks/{id}"),
        ("check", "GET", "/v1/organization"),
    )
    out_of_credit = Answer(400, {"error": f"{RAW_TEXT} You do not have enough credits."})
    credits = 1000

    @property
    def own_settings(self):
        return {"model": "gen4.5"}

    def authorized(self, request, content):
        versioned = request.headers.get("X-Runway-Version") == "2024-11-06"
        return versioned and super().authorized(request, content)

    async def tag_of(self, body):
        return body["promptText"]

    def submit(self, work):
        return Answer(200, {"id": work.id, "estimatedCost": {"credits": 24}})

    def status(self, work):
        state = work.state
        task = {
            "id": work.id,
            "createdAt": "2026-01-01T00:00:00Z",
            "status": _WORDS.get(state, state),
            "cost" if work.ended else "estimatedCost": {"credits": 24},
        }
        more = {
            "running": {"progress": 0.5},
            "succeeded": {"output": [self.link(work)]},
            "empty": {"output": []},
            "failed": {"failure": RAW_TEXT, "failureCode": "INTERNAL.BAD_OUTPUT.01"},
            "filtered": {"failure": RAW_TEXT, "failureCode": "SAFETY.OUTPUT.VIDEO"},
        }
        return Answer(200, task | more.get(state, {}))

    def cancel(self, work):
        work.stop()
        work.deleted = True
        return Answer(204)

    def check(self):
        return Answer(200, {"creditBalance": self.credits})
