import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import Base as Tag

from slackwater.vision.images import exif, xmp

NAMESPACE = "http://example.com/camera/"
PACKET = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:b="http://example.com/b/">
 <rdf:Description xmlns:a="{NAMESPACE}" a:Pitch="-90" b:Roll="1"/>
 <rdf:Description xmlns:other="{NAMESPACE}">
  <other:Array><rdf:Seq><rdf:li>1</rdf:li></rdf:Seq> </other:Array>
  <other:Structure><rdf:Description other:Field="2"/></other:Structure>
  <other:Name> R&amp;D </other:Name>
 </rdf:Description>
</rdf:RDF></x:xmpmeta><?xpacket end="w"?>""".encode()
SIMPLE = {"Pitch": "-90", "Name": "R&D"}


@pytest.mark.parametrize("packet", [PACKET, PACKET + b"\0\0", b"\n" + PACKET, PACKET.decode()])
def test_simple_properties_are_found_by_namespace_as_attributes_or_elements(packet):
    assert xmp.properties(packet, NAMESPACE) == SIMPLE


@pytest.mark.parametrize("form", ["JPEG", "WEBP"])
def test_a_photos_tags_hold_its_packet(form):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), form, xmp=PACKET)
    assert xmp.properties(exif.read_tags(Image.open(file))[Tag.XMLPacket], NAMESPACE) == SIMPLE


def test_a_cut_packet_gives_what_precedes_the_cut():
    assert xmp.properties(PACKET[: PACKET.index(b"&amp")], NAMESPACE) == {"Pitch": "-90"}


def test_no_entity_is_expanded():
    packet = b'<!DOCTYPE x [<!ENTITY e "text">]>' + PACKET.replace(b"&amp;", b"&e;")
    assert xmp.properties(packet, NAMESPACE) == {}


@pytest.mark.parametrize("value", [None, 7, (1, 2), b'<?xml version="1.0" encoding="x"?>'])
def test_a_tag_that_is_no_packet_has_no_properties(value):
    assert xmp.properties(value, "") == {}


@settings(derandomize=True, deadline=None)
@given(st.integers(0, len(PACKET)), st.binary(max_size=4))
def test_damage_raises_nothing(at, junk):
    assert len(xmp.properties(PACKET[:at] + junk + PACKET[at + 1 :], NAMESPACE)) <= 3
