"""The text of an attachment or a file. One that cannot be read whole is withheld and counted, never passed on."""

import base64
import io
import logging
import re
import zipfile
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from email.message import Message
from functools import lru_cache
from itertools import accumulate
from xml.etree.ElementTree import Element, ParseError, fromstring

from chartseal.compressed import DAMAGE
from chartseal.record import Note
from chartseal.sources.markup import html_text, power_mark, rtf_text, tidy
from chartseal.sources.unreadable import DAMAGED, NOT_IN_INPUT, OTHER_FORMAT, TOO_DEEP, TOO_LARGE, UnreadableError

MAX_DOCUMENT_BYTES = 64 * 2**20
"""Of a document, and of the text part of a DOCX or the pages of a PDF once they are uncompressed."""
MAX_PDF_PAGES = 2000
MAX_XML_DEPTH = 200
CDA = "{urn:hl7-org:v3}"

_TEXT_TYPES = ("text/plain", "text/markdown", "text/x-markdown")
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_HTML_START = re.compile(
    rb"(?is)(?:<\?xml.{0,99}?>\s*)?(?:<!--.{0,999}?-->\s*)?"
    rb"<(?:!doctype html|html|head|meta|style|body|div|span|font|table|pre|strong|h[1-6]|[ou]l|br|[pbiu])[\s/>]"
)
_HTML_CHARSET = re.compile(rb"(?i)<meta[^>]{0,200}charset=[\"']?([\w-]+)")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{60}[A-Za-z0-9+/\r\n]*+={0,2}\s*")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x19\x1b-\x1f\ud800-\udfff\ufffd]")
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_ZIP_FAULTS: tuple[type[Exception], ...] = (*DAMAGE, RuntimeError, ValueError)
_WORD_GAPS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_WORD_UNSEEN = ("del", "moveFrom", "Fallback", "pPr")
_CDA_GAPS = {**dict.fromkeys(("paragraph", "br", "item", "tr", "caption", "footnote"), "\n"), "td": "\t", "th": "\t"}


def read_note(content: bytes, content_type: str, language: str = "") -> Note:
    """The format is told from the bytes where it can be, since senders label RTF and HTML as plain text."""
    try:
        return Note(_text(content, *_type_and_charset(content_type)), language)
    except UnreadableError as fault:
        return Note(unreadable=str(fault))
    except RecursionError:
        return Note(unreadable=TOO_DEEP)


def read_base64(data: str, content_type: str, language: str = "") -> Note:
    try:
        return read_note(_from_base64(data), content_type, language)
    except UnreadableError as fault:
        return Note(unreadable=str(fault))


def as_read(text: str, language: str = "") -> Note:
    """A note from a field of text, which may hold RTF, HTML or a whole document in base64."""
    if _BASE64.fullmatch(text):
        return read_base64(text, "", language)
    start = text[:1024].lstrip()
    if start.startswith("{\\rtf") or (
        start.startswith("<") and (_HTML_START.match(head := start.encode()) or is_cda(head))
    ):
        return read_note(text.encode(), "text/plain; charset=utf-8", language)
    return Note(text, language)


def is_cda(head: bytes) -> bool:
    return bool(re.search(rb"<(?:\w+:)?ClinicalDocument[\s>]", head[:8192])) and _start(head).startswith(b"<")


def parse_xml(content: bytes) -> Element:
    """Entities are refused, as they can expand without bound."""
    if len(content) > MAX_DOCUMENT_BYTES:
        raise UnreadableError(TOO_LARGE)
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise UnreadableError(OTHER_FORMAT)
    try:
        level = [root := fromstring(content.lstrip())]
    except (ParseError, ValueError, LookupError):
        raise UnreadableError(DAMAGED) from None
    for _ in range(MAX_XML_DEPTH):
        if not (level := [child for parent in level for child in parent]):
            return root
    raise UnreadableError(TOO_DEEP)


def _from_base64(data: str) -> bytes:
    """It may hold white space, and nothing else outside its alphabet."""
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise UnreadableError("attachment is not valid base64") from None


@lru_cache(64)
def _type_and_charset(content_type: str) -> tuple[str, str]:
    header = Message()
    header["content-type"] = content_type or "text/plain"
    return header.get_content_type(), header.get_content_charset("")


def _start(content: bytes) -> bytes:
    return content[:4096].removeprefix(BOM_UTF8).lstrip()


def _text(content: bytes, media_type: str, charset: str) -> str:
    start = _start(content)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise UnreadableError(TOO_LARGE)
    if start.startswith(b"%PDF-"):
        return _pdf_text(content)
    if start.startswith(b"PK\x03\x04"):
        return _docx_text(content)
    if start.startswith(b"{\\rtf"):
        return rtf_text(_decoded(content, charset or "cp1252"))
    if is_cda(content):
        return _cda_text(parse_xml(content))
    if media_type in _HTML_TYPES or _HTML_START.match(start):
        declared = _HTML_CHARSET.search(start)
        return html_text(_decoded(content, charset or (declared[1].decode() if declared else "")))
    if media_type not in _TEXT_TYPES or start.startswith(b"<?xml"):
        raise UnreadableError(OTHER_FORMAT)
    return _decoded(content, charset)


def _decoded(content: bytes, charset: str) -> str:
    try:
        text = content.decode(charset or ("utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8"))
        text.encode()  # UTF-7 can give half of a surrogate pair, which cannot be stored.
    except (ValueError, LookupError):
        raise UnreadableError("attachment not in its declared character set") from None
    if "\0" in text.rstrip("\0"):
        raise UnreadableError(OTHER_FORMAT)
    return text.removeprefix("\ufeff").rstrip("\0")


def _docx_text(content: bytes) -> str:
    """The body and its footnotes, as they read with every tracked change accepted."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = [
                name for name in archive.namelist() if re.fullmatch(r"word/(document\d*|(foot|end)notes)\.xml", name)
            ]
            if any(archive.getinfo(name).compress_type > zipfile.ZIP_DEFLATED for name in names):
                raise UnreadableError(OTHER_FORMAT)
            if any(archive.getinfo(name).file_size > MAX_DOCUMENT_BYTES for name in names):
                raise UnreadableError(TOO_LARGE)
            parts = [parse_xml(archive.read(name)) for name in sorted(set(names))[:3]]
    except _ZIP_FAULTS:
        raise UnreadableError(DAMAGED) from None
    if not parts or any(part.find(f".//{_WORD}altChunk") is not None for part in parts):
        raise UnreadableError(OTHER_FORMAT)
    return _with_text(tidy("".join(piece for part in parts for piece in _word_pieces(part))))


def _word_pieces(element: Element) -> Iterator[str]:
    name = element.tag.rpartition("}")[2]
    if name == "t":
        yield element.text or ""
    elif name == "tr":
        yield " ".join("".join(_word_pieces(cell)).strip() for cell in element) + "\n"
    elif name not in _WORD_UNSEEN:
        yield "\n" * (name == "txbxContent")
        for child in element:
            yield from _word_pieces(child)
        yield _WORD_GAPS.get(name, "")


def _cda_text(document: Element) -> str:
    """The narrative of each section under its title (CDA R2 section 4.3.5). The header is not part of it."""
    body = document.find(f"{CDA}component/{CDA}nonXMLBody/{CDA}text")
    if body is not None:
        return _embedded_text(body)
    blocks = (part for section in document.iter(f"{CDA}section") for part in section)
    return _with_text(
        tidy("\n".join("".join(_cda_pieces(part)) for part in blocks if part.tag in (f"{CDA}title", f"{CDA}text")))
    )


def _cda_pieces(element: Element) -> Iterator[str]:
    gap = _CDA_GAPS.get(element.tag.removeprefix(CDA), "")
    if element.get("revised") != "delete":
        text = (element.text or "").replace("\n", " ")
        yield (power_mark(text) if element.tag == f"{CDA}sup" else gap) + text
        for child in element:
            yield from _cda_pieces(child)
            yield (child.tail or "").replace("\n", " ")
        yield gap


def _embedded_text(body: Element) -> str:
    # Its children are a reference and a thumbnail, which are no part of it.
    data = "".join([body.text or "", *(child.tail or "" for child in body)])
    if not data.strip():
        raise UnreadableError(NOT_IN_INPUT)
    if body.get("representation") != "B64":
        return _text(data.encode(), body.get("mediaType", "text/plain"), "utf-8")
    return _text(_from_base64(data), body.get("mediaType", "text/plain"), "")


def _pdf_text(content: bytes) -> str:
    import pypdf

    # With no handler, pypdf's warnings go to the terminal, and they quote the file.
    if not (log := logging.getLogger("pypdf")).handlers:
        log.addHandler(logging.NullHandler())
    try:
        pages = pypdf.PdfReader(io.BytesIO(content)).pages
        # Pages may share one stream, so a small file can hold any amount of text.
        sizes = (len(drawn.get_data()) for page in pages if (drawn := page.get_contents()) is not None)
        if len(pages) > MAX_PDF_PAGES or any(total > MAX_DOCUMENT_BYTES for total in accumulate(sizes)):
            raise UnreadableError(TOO_LARGE)
        texts = [page.extract_text() for page in pages]
        scanned = any(not text.strip() and len(page.images) for text, page in zip(texts, pages, strict=True))
    except UnreadableError:
        raise
    except pypdf.errors.FileNotDecryptedError:
        raise UnreadableError("attachment is encrypted") from None
    except Exception:  # pypdf meets a damaged file with errors of every kind.
        raise UnreadableError(DAMAGED) from None
    text = "\n".join(texts).strip()
    # A font with no map to Unicode gives a cipher of the text, in which no identifier would be found.
    if 100 * len(_NOT_TEXT.findall(text)) > len(text):
        raise UnreadableError("attachment has a text layer that cannot be decoded")
    return _with_text("" if scanned else _NOT_TEXT.sub(" ", text))


def _with_text(text: str) -> str:
    if not text:
        raise UnreadableError("attachment has pages with no text layer")
    return text
