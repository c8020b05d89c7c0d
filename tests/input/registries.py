"""A registry that a test can break, and producers that use confluent-kafka's own serializers."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.message_factory import GetMessageClass

from stream_recs.ingest.schemas import protoc, registry

_topics = count()


class StandIn(ThreadingHTTPServer):
    """Confluent's API, as far as serializers and readers use it. While `fault` is set, that answers every GET."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.routes, self.next_id, self.lists_ids = {}, 1, True
        self.requests, self.fault = [], None  # each GET's path and login; a status, a body and headers

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, schema):
        known = [each for path, each in self.routes.items() if path.startswith(f"/subjects/{subject}/")]
        if same := [each for each in known if each["schema"] == schema["schema"]]:
            return same[0]
        entry = schema | {"id": self.next_id, "subject": subject, "version": len(known) + 1}
        self.routes[f"/schemas/ids/{entry['id']}"] = self.routes[f"/subjects/{subject}/versions/{len(known) + 1}"] = (
            entry
        )
        self.next_id += 1
        return entry

    def answer(self, path):
        if path in self.routes:
            return 200, self.routes[path]
        if path == "/schemas" and self.lists_ids:
            return 200, [entry for path, entry in self.routes.items() if path.startswith("/schemas/")]
        return 404, {"error_code": 40403 if path.startswith(("/schemas/ids/", "/subjects/")) else 404, "message": "No"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.reply(*self.server.fault or self.server.answer(unquote(urlsplit(self.path).path)))

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(200, self.server.register(unquote(urlsplit(self.path).path.split("/")[2]), schema))

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for header in dict(headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Serializers:
    """`avro`, `json` and `protobuf` each return a function from a value to a framed message."""

    def __init__(self, url):
        self.client = SchemaRegistryClient({"url": url})

    def avro(self, schema, references=None, **options):
        texts = {name: json.dumps(each) for name, each in (references or {}).items()}
        return self._bound(AvroSerializer, self._schema("AVRO", json.dumps(schema), texts), **options)

    def json(self):
        schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Event", "type": ["object", "array"]}
        return self._bound(JSONSerializer, json.dumps(schema))

    def protobuf(self, message_class):
        """It registers the schema as a serialized descriptor, and its imports as references."""
        serializer = ProtobufSerializer(message_class, self.client, {"subject.name.strategy.type": "TOPIC"})
        context = _context()
        return lambda **fields: serializer(message_class(**fields), context)

    def register(self, kind, text, references=None):
        """The frame of a schema that is registered as text, as Java's serializers do."""
        schema_id = self.client.register_schema(_context().topic, self._schema(kind, text, references or {}))
        return b"\0" + schema_id.to_bytes(4)

    def _schema(self, kind, text, references):
        """Each reference may need those before it."""
        registered = []
        for name, each in references.items():
            self.client.register_schema(subject := f"{_context().topic}/{name}", Schema(each, kind, registered[-1:]))
            registered.append(SchemaReference(name, subject, 1))
        return Schema(text, kind, registered)

    def _bound(self, serializer_class, schema, **options):
        conf = {"subject.name.strategy.type": "TOPIC"} | options
        serializer, context = (
            serializer_class(schema_registry_client=self.client, schema_str=schema, conf=conf),
            _context(),
        )
        return lambda value: serializer(value, context)


def _context():
    return SerializationContext(f"topic-{next(_topics)}", MessageField.VALUE, [])


def record(name="Event", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": each} for key, each in fields.items()]}


def message_classes(text, references=None):
    """A function from a message's full name to its class."""
    pool = protoc.compiled(registry.Schema("PROTOBUF", text, references or {})).pool
    return lambda name: GetMessageClass(pool.FindMessageTypeByName(name))
