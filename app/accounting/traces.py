"""One OpenTelemetry span for each request to a model, if the `OTEL_*` variables ask for traces.

A span is made from the request's row once the reply has ended, so it holds no more than the ledger
does, and costs the request nothing. The SDK is imported only when it is asked for.
"""

import os
import time
from importlib.metadata import entry_points
from typing import Any

from .. import VERSION
from ..log import describe, log
from ..stores.ledger import Row
from .record import Record

_ENDPOINTS = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"
_PROTOCOLS = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"
_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "mantle": "aws.bedrock",
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
}
"""OpenTelemetry's names for providers, where they differ from ours."""
_NANOSECONDS = 10**9


class Traces:
    def __init__(self, exporters: list[Any]) -> None:
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        ours = Resource.create({"service.name": "ffec", "service.version": VERSION})
        resource = ours.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("ffec", VERSION)
        self._propagator = TraceContextTextMapPropagator()

    def emit(self, record: Record, row: Row) -> None:
        from opentelemetry.trace import SpanKind, StatusCode

        attribution = record.attribution
        carrier = {"traceparent": attribution.traceparent, "tracestate": attribution.tracestate}
        parent = self._propagator.extract({k: v.decode("latin-1") for k, v in carrier.items()})
        operation = "generate_content" if record.target.api == "gemini" else "chat"
        began = time.time() - (time.monotonic() - record.started)
        span = self._tracer.start_span(
            f"{operation} {row.model}".strip(),
            parent,
            SpanKind.CLIENT,
            {"gen_ai.operation.name": operation} | _attributes(record, row),
            start_time=round(began * _NANOSECONDS),
        )
        if row.status >= 400 or record.upstream_error:
            span.set_attribute("error.type", record.upstream_error or str(row.status))
            span.set_status(StatusCode.ERROR)
        span.end(round((began + record.seconds) * _NANOSECONDS))

    def close(self) -> None:
        """Sends what is still queued."""
        self._provider.shutdown()


def start_traces() -> Traces | None:
    """The variables may be meant for another program, so no fault in them stops the proxy."""
    try:
        names = _wanted_exporters()
        if not names:
            return None
        installed = entry_points(group="opentelemetry_traces_exporter")
        return Traces([installed[name].load()() for name in names])
    except (KeyError, ImportError):
        problem = (
            "the exporter that OTEL_* asks for is not installed; "
            "ffec-proxy[otel] has the one for OTLP over http/protobuf"
        )
    except Exception as error:  # noqa: BLE001 - the SDK does not say what a bad variable raises.
        problem = f"an OTEL_* variable is not valid: {describe(error)}"
    log("traces are off", {"problem": problem}, warning=True)
    return None


def _wanted_exporters() -> list[str]:
    if _variable("OTEL_SDK_DISABLED") == "true":
        return []
    listed = _variable("OTEL_TRACES_EXPORTER") or ("otlp" if _variable(*_ENDPOINTS) else "none")
    names = [name.strip() for name in listed.split(",") if name.strip() != "none"]
    protocol = _variable(*_PROTOCOLS) or "http/protobuf"
    return [_OTLP_EXPORTERS[protocol] if name == "otlp" else name for name in names]


def _variable(*names: str) -> str:
    """The value of the first of these variables that is set."""
    return next(filter(None, (os.environ.get(name, "").strip().lower() for name in names)), "")


def _attributes(record: Record, row: Row) -> dict[str, Any]:
    provider = record.target.provider
    attributes: dict[str, Any] = {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": row.model,
        "gen_ai.response.model": record.reply_model,
        "gen_ai.conversation.id": row.conversation,
        "http.response.status_code": row.status,
        "ffec.request_id": row.request_id,
        "ffec.route": row.route,
        "ffec.mode": row.mode,
        "ffec.team": row.team,
        "ffec.arm": row.arm.value,
        "ffec.cache_miss": row.miss,
    }
    if input_tokens := row.plain_tokens + row.cache_read_tokens + row.cache_write_tokens:
        saving = "ffec.would_save_usd" if row.mode == "shadow" else "ffec.saved_usd"
        attributes |= {
            "gen_ai.usage.input_tokens": input_tokens,
            "gen_ai.usage.output_tokens": row.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": row.cache_read_tokens,
            "gen_ai.usage.cache_write.input_tokens": row.cache_write_tokens,
            "ffec.usage_is_estimated": row.estimated,
        }
        if row.priced:
            attributes |= {"ffec.cost_usd": row.cost_usd, saving: row.saved.total}
    return {name: value for name, value in attributes.items() if value != ""}
