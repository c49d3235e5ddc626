"""`Wire`: the HTTP client of the live cases. It counts requests, and can stage a lost turn."""

import json
import re
import time

import pytest

from support import httpx

MOST_REQUESTS = 150
_MOST_WAITS = 5


class Wire(httpx.Client):
    """`stage` is applied to the next request alone. It gives another body, or a whole answer."""

    def __init__(self, sleep=time.sleep):
        super().__init__(timeout=120)
        self.sleep, self.count, self.stage = sleep, 0, None

    def spend(self):
        if self.count >= MOST_REQUESTS:
            pytest.skip(f"the run has sent its {MOST_REQUESTS} requests")
        self.count += 1

    def send(self, request, **options):
        stage, self.stage = self.stage, None
        if isinstance(stage, dict):
            return httpx.Response(200, json=stage, request=request)
        if stage:
            headers = {k: v for k, v in request.headers.items() if k != "content-length"}
            body = stage(json.dumps(json.loads(request.content)))
            request = self.build_request(request.method, request.url, headers=headers, content=body)
        for waits_left in range(_MOST_WAITS, -1, -1):
            self.spend()
            response = super().send(request, **options)
            if response.status_code != 429 or not waits_left:
                break
            asked = re.search(rb'(?:retryDelay": ?"|retry in )(\d+)', response.read())
            response.close()
            self.sleep(min(int(asked[1]) + 1, 60) if asked else 30)
        return response
