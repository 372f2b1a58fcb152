"""A collector of OTLP over HTTP, which reads what it is sent with OpenTelemetry's own protobuf types."""

from dataclasses import dataclass
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness.client import Turn
from harness.config import Json
from harness.receiver import Receiver, Reply, Request
from harness.waiting import until


def attributes(holder: Any) -> Json:
    """Those of a span or a resource, each as the Python value of its own type."""
    values = {entry.key: getattr(entry.value, entry.value.WhichOneof("value")) for entry in holder.attributes}
    assert len(values) == len(holder.attributes), "an attribute is repeated"
    return values


def has_failed(span: Span) -> bool:
    return bool(span.status.code == Status.STATUS_CODE_ERROR)


@dataclass(frozen=True)
class Trace:
    request: Request
    resource: Json
    spans: list[Span]

    @classmethod
    def read(cls, request: Request) -> "Trace":
        """Fails unless the request holds one well-formed tree, and no field that the types do not know."""
        export = ExportTraceServiceRequest.FromString(request.body)
        size = export.ByteSize()
        export.DiscardUnknownFields()
        assert export.ByteSize() == size
        (group,) = export.resource_spans
        spans = [span for scope in group.scope_spans for span in scope.spans]
        (trace_id,) = {span.trace_id for span in spans}
        ids = {span.span_id for span in spans}
        assert len(trace_id) == 16 and any(trace_id)
        assert len(ids) == len(spans) and all(len(each) == 8 and any(each) for each in ids)
        assert all(span.parent_span_id in {b"", *ids} for span in spans)
        assert all(0 < span.start_time_unix_nano <= span.end_time_unix_nano for span in spans)
        return cls(request, attributes(group.resource), spans)

    @property
    def root(self) -> Span:
        (root,) = (span for span in self.spans if not span.parent_span_id)
        return root

    def under(self, parent: Span) -> list[Span]:
        """Its children, in the order that they began."""
        children = [span for span in self.spans if span.parent_span_id == parent.span_id]
        return sorted(children, key=lambda span: span.start_time_unix_nano)

    def named(self, name: str) -> Span:
        (span,) = (span for span in self.spans if span.name == name)
        return span


class Collector(Receiver):
    def __init__(self) -> None:
        super().__init__(lambda _: Reply(200))
        self.settings = {"otlp_url": f"{self.url}v1/traces"}
        """The configuration's `[traces]`."""

    def sent(self, turn: Turn) -> list[Trace]:
        """Each attempt so far to send this turn. A deployment may still be sending those of an earlier test."""
        traces = map(Trace.read, list(self.requests))
        return [trace for trace in traces if attributes(trace.root)["myelin.turn_id"] == turn.id]

    def trace(self, turn: Turn, attempt: int = 1) -> Trace:
        return until(lambda: self.sent(turn)[attempt - 1 :], f"attempt {attempt} to send {turn.id}")[0]
