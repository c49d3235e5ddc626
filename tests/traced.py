"""Run as `traced.py TRACER WAY ORDER`: prints what a tracer records at start-up and of requests."""

import asyncio
import json
import os
import sys

from google import genai

from safetools import install
from safetools.testing import FakeGemini


def sentry():
    import sentry_sdk
    from sentry_sdk.integrations.google_genai import GoogleGenAIIntegration

    envelopes = []

    class InMemory(sentry_sdk.Transport):
        def capture_envelope(self, envelope):
            envelopes.append(envelope)

    sentry_sdk.init(
        transport=InMemory(),
        traces_sample_rate=1.0,
        auto_enabling_integrations=False,
        integrations=[GoogleGenAIIntegration()],
    )

    def recorded():
        sentry_sdk.flush()
        items = [item for envelope in envelopes for item in envelope.items]
        envelopes.clear()
        for item in items:
            if item.type == "event":
                yield ["event", item.payload.json]
            for span in item.payload.json["items"] if item.type == "span" else ():
                attributes = {k: v for k, v in span["attributes"].items() if k.startswith("gen_ai")}
                yield [span["name"], span["status"], attributes] if attributes else None

    return lambda: list(filter(None, recorded()))


def _open_telemetry(instrumentor):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor.instrument(tracer_provider=provider, skip_dep_check=True)

    def recorded():
        spans = exporter.get_finished_spans()
        exporter.clear()
        return [[span.name, span.status.is_ok, dict(span.attributes)] for span in spans]

    return recorded


def opentelemetry():
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    from opentelemetry.instrumentation.google_genai import GoogleGenAiSdkInstrumentor

    return _open_telemetry(GoogleGenAiSdkInstrumentor())


def openinference():
    from openinference.instrumentation.google_genai import GoogleGenAIInstrumentor

    return _open_telemetry(GoogleGenAIInstrumentor())


async def requests(gemini, client, key):
    schema = {"type": "object", "properties": {"from": {"type": "string"}}}
    tools = [{"function_declarations": [{"name": "send", "parameters_json_schema": schema}]}]
    request = {"model": "m", "contents": "go", "config": {"tools": tools}}
    part = {"functionCall": {"name": "send", "args": {key: "ann"}}}
    gemini.script(*[{"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}] * 4)
    client.models.generate_content(**request)
    list(client.models.generate_content_stream(**request))
    await client.aio.models.generate_content(**request)
    [each async for each in await client.aio.models.generate_content_stream(**request)]
    assert gemini.property_names() == [key]


def main(tracer, way, order):
    def guard():
        if way == "install":
            install(auto_rename=True)
        client = gemini.guarded(auto_rename=True) if way == "client" else gemini.client()
        assert genai.__version__.startswith("1.") or client.interactions  # refused before 2.9
        return client

    with FakeGemini() as gemini:
        client = guard() if order == "guard-first" else None
        recorded = globals()[tracer]()
        client = client or guard()
        start_up = recorded()
        asyncio.run(requests(gemini, client, "from" if way == "plain" else "from_"))
        text = json.dumps({"start-up": start_up, "requests": recorded()}, default=str)
        print(text.replace(gemini.url.rpartition(":")[2], "0"))


main(*sys.argv[1:])
