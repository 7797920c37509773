"""Reading the simple properties of an XMP packet (ISO 16684-1), which may be damaged or hostile."""

from contextlib import suppress
from xml.parsers import expat

MAX_PACKET_BYTES = 1 << 20  # a JPEG's packet has at most 64 KiB, and cameras write a few

_DESCRIPTION = "http://www.w3.org/1999/02/22-rdf-syntax-ns# Description"
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns# RDF"


def properties(packet: object, namespace: str) -> dict[str, str]:
    """The text of each simple property in a namespace, by name. Arrays and structures are omitted.

    `packet` is the value of the tag `XMLPacket`, of any type. A damaged packet gives the properties
    that precede the damage.
    """
    if isinstance(packet, str):
        packet = packet.encode(errors="replace")
    if not isinstance(packet, bytes) or namespace.encode() not in packet:
        return {}
    reader = _PropertyReader(namespace)
    parser = expat.ParserCreate(encoding="UTF-8", namespace_separator=" ")
    parser.StartElementHandler = reader.start_element
    parser.CharacterDataHandler = reader.add_text
    parser.EndElementHandler = reader.end_element
    parser.StartDoctypeDeclHandler = _refuse_document_type
    with suppress(expat.ExpatError):
        parser.Parse(packet[:MAX_PACKET_BYTES].lstrip(), True)
    return reader.found


class _PropertyReader:
    """Collects properties, which are attributes or child elements of a top-level description."""

    def __init__(self, namespace: str) -> None:
        self.found: dict[str, str] = {}
        self._prefix = f"{namespace} "
        self._open_elements: list[str] = []
        self._text: list[str] | None = None
        """The text of the innermost open element, or None if that element has children."""

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        self._open_elements.append(name)
        self._text = []
        for attribute, value in attributes.items():
            self._add_property(attribute, value)

    def add_text(self, text: str) -> None:
        if self._text is not None:
            self._text.append(text)

    def end_element(self, name: str) -> None:
        self._open_elements.pop()
        if self._text:
            self._add_property(name, "".join(self._text))
        self._text = None

    def _add_property(self, name: str, value: str) -> None:
        if self._open_elements[-2:] == [_RDF, _DESCRIPTION] and name.startswith(self._prefix):
            self.found[name.removeprefix(self._prefix)] = value.strip()


def _refuse_document_type(*_declaration: object) -> None:
    # XMP has no use for one, and its entities could expand without bound or name other files.
    raise expat.ExpatError("an XMP packet has no document type")
