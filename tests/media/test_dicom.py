"""One DICOM file at a time: its header, its pixels and `scrub`."""

import json
import re
import zipfile
from collections import Counter
from datetime import datetime
from io import BytesIO

import cv2
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pydicom.tag import Tag

from chartseal.build.single import scrub_image
from chartseal.deid import ocr, pixels
from chartseal.deid.dicom import Pseudonyms, allow_list, clean
from chartseal.demo.hospital import patients
from chartseal.demo.media import ultrasound
from chartseal.errors import InputError, RefusedError
from chartseal.sources import dicom
from chartseal.sources.images import known_from

PATIENT = next(patients(1))
KEY = b"k" * 32
RULES = ("emptied", "dates", "times", "uids", "classes", "codes", "sequences", "kept", "kept_in_pet")


def item(**values):
    made = Dataset()
    made.update(values)
    return made


def small(**values):
    dataset = ultrasound(PATIENT)
    dataset.set_pixel_data(np.arange(64, dtype=np.uint8).reshape(8, 8), "MONOCHROME2", 8, generate_instance_uid=False)
    dataset.update(values)
    return dataset


def jpeg(syntax):
    """pydicom cannot write these. The lossless frame is flat, so it needs one Huffman code: no difference."""
    dataset = small()
    flat = "ffd8 ffc3000b 08 0008 0008 01 011100 ffc40014 00 01" + "00" * 16 + "ffda0008 01 0100 010000" + "00" * 8
    lossy = cv2.imencode(".jpg", dataset.pixel_array)[1].tobytes()
    frame = lossy if syntax == uid.JPEGBaseline8Bit else bytes.fromhex(flat + "ffd9")
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([frame]), syntax
    return dataset


def scrubbed(dataset, folder, **options):
    dataset.save_as(folder / "in.dcm", enforce_file_format=True)
    scrub_image(folder / "in.dcm", folder / "out.dcm", **options)
    return pydicom.dcmread(folder / "out.dcm")


def legible(dataset):
    decoded = pixels.decode(dataset)
    pictures = [pixels.shown(decoded, frame) for frame in decoded.frames]
    return " ".join(ocr.read(picture, outline)[0] for picture in pictures for outline in ocr.detect(picture))


def test_the_allow_list_agrees_with_table_e_1_1(shared):
    table = {row["id"].upper(): row for row in json.loads((shared / "data/dicom/ps3.15_table_E.1-1.json").read_bytes())}
    permitted = {
        "emptied": lambda row: "Z" in row["basicProfile"],
        "dates": lambda row: row.get("rtnLongModifDatesOpt") == "C",
        "times": lambda row: row.get("rtnLongModifDatesOpt") == "C",
        "uids": lambda row: row["basicProfile"] == "U",
        "kept_in_pet": lambda row: row.get("rtnPatCharsOpt") == "K",
    }
    types = {"dates": ("DA", "DT"), "times": ("TM",), "uids": ("UI",), "classes": ("UI",)}
    types |= {"codes": ("SQ",), "sequences": ("SQ",)}
    faults, compared = [], 0
    for rule in RULES:
        for keyword in allow_list()[rule]:
            tag = tag_for_keyword(keyword)
            assert tag, keyword
            assert dictionary_VR(tag) in types.get(rule, [dictionary_VR(tag)]), keyword
            assert rule != "kept" or dictionary_VR(tag) not in ("PN", "DA", "DT", "TM", "UI", "SQ", "ST", "LT", "UT")
            if row := table.get(f"{tag:08X}"):
                compared += 1
                faults += [] if rule in permitted and permitted[rule](row) else [keyword]
    assert faults == []
    assert compared > 30


def test_nothing_planted_at_any_depth_survives(tmp_path):
    name = PATIENT.name.family
    inner = item(PatientName=name, ImageComments=name, SliceThickness=2, ReferencedSOPInstanceUID="1.2.3.777")
    inner.private_block(0x0009, name, create=True).add_new(1, "LO", name)
    dataset = small(
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[inner])],
        OriginalAttributesSequence=[item(ModifiedAttributesSequence=[item(PatientName=name)])],
        AnatomicRegionSequence=[
            item(CodeValue="T-71000", CodingSchemeDesignator="SRT", CodeMeaning=f"Kidney of {name}"),
            item(CodeValue=PATIENT.mrn, CodingSchemeDesignator="SCT", CodeMeaning="Local"),
        ],
        ImageType=["ORIGINAL", "PRIMARY", name.upper()],
        ConvolutionKernel=PATIENT.mrn,
        Manufacturer=f"SIEMENS for {name}",
        StudyDescription="Amyloidosis",
        PatientAge="093Y",
        PatientWeight=61,
        SeriesNumber=20200615,
        TimezoneOffsetFromUTC="+0545",
        AcquisitionDateTime="20200615101500.5+0545",
    )
    dataset.add_new("KVP", "LO", name)
    dataset.add_new(0x60003000, "OW", name.encode() * 2)
    dataset.preamble, dataset.file_meta.SourceApplicationEntityTitle = name.encode().ljust(128), name[:16]
    out = scrubbed(dataset, tmp_path)
    content = (tmp_path / "out.dcm").read_bytes().lower()
    uids = [dataset[f"{level}InstanceUID"].value for level in ("SOP", "Series", "Study")]
    planted = [name, PATIENT.mrn, dataset.PatientBirthDate, dataset.StudyDate, "1.2.3.777", "amyloid", "093Y", *uids]
    assert [each for each in [*planted, "20200615", "+0545", "lindenmoor"] if each.lower().encode() in content] == []
    assert out.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SliceThickness == 2
    assert [(code.CodeValue, code.CodeMeaning[:6]) for code in out.AnatomicRegionSequence] == [("64033007", "Kidney")]
    assert (out.Manufacturer, out.PatientSex, "PatientWeight" in out) == ("Siemens", "", False)
    assert out.file_meta.MediaStorageSOPInstanceUID == out.SOPInstanceUID
    assert out.SOPInstanceUID.is_valid
    assert (out.pixel_array == dataset.pixel_array).all()


def test_one_key_keeps_references_and_pet_times_in_step(tmp_path):
    dose = item(RadiopharmaceuticalStartDateTime="20191231233000", RadionuclideTotalDose=3.7e8)
    dataset = small(Modality="PT", SeriesDate="20200101", SeriesTime="003000", PatientWeight=61)
    dataset.RadiopharmaceuticalInformationSequence = [dose]
    dataset.ReferencedRTPlanSequence = [item(ReferencedSOPInstanceUID=dataset.SOPInstanceUID)]
    first, again, fresh = (scrubbed(dataset, tmp_path, key=key) for key in (KEY, KEY, None))
    assert first == again
    assert fresh.SeriesInstanceUID != first.SeriesInstanceUID
    assert first.ReferencedRTPlanSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
    injected = first.RadiopharmaceuticalInformationSequence[0].RadiopharmaceuticalStartDateTime
    scanned, injected = (datetime.strptime(t, "%Y%m%d%H%M%S") for t in (first.SeriesDate + first.SeriesTime, injected))
    assert ((scanned - injected).total_seconds(), first.PatientWeight) == (3600, 61)
    assert first.SeriesDate != "20200101"


def test_a_placeholder_date_does_not_show_the_shift(tmp_path):
    dataset = small(StudyDate="20200615", SeriesDate="19700101", ContentDate="19000101", AcquisitionDate="00010101")
    out = scrubbed(dataset, tmp_path, date_shift_days=3)
    assert (out.StudyDate, out.SeriesDate, out.ContentDate, out.AcquisitionDate) == ("20200618", "", "", "")


@pytest.mark.parametrize("value", ["2020-06-15", "15.06.2020", "2020_06_15", "555-867-5309"])
def test_a_date_or_number_with_separators_is_no_term(tmp_path, value):
    out = scrubbed(small(ConvolutionKernel=value, LossyImageCompressionMethod="ISO_10918_1"), tmp_path)
    assert (out.ConvolutionKernel, out.LossyImageCompressionMethod) == ("", "ISO_10918_1")


@pytest.mark.parametrize(("keyword", "written"), [("Manufacturer", ""), ("Modality", "OT")])
def test_a_value_that_cannot_be_parsed_is_left_behind(keyword, written):
    dataset = small()
    dataset[keyword] = RawDataElement(Tag(keyword), "UL", 2, b"GE", 0, False, True)
    out = pydicom.dcmread(BytesIO(clean(dataset, Pseudonyms(KEY, "p", str, known_from(dataset)), Counter())))
    assert out[keyword].value == written


def test_an_empty_encapsulated_document_is_unreadable():
    assert "damaged" in dicom.report(item(EncapsulatedDocument=None)).unreadable


def test_years_only_and_dates_that_may_not_leave():
    dataset = small(StudyDate="20200615", SeriesDate="19200101", ContentDate="", AcquisitionDateTime="20200615101500")
    pseudonyms = Pseudonyms(KEY, "p", lambda day: day[:4] * (day > "1938"), known_from(dataset))
    out = pydicom.dcmread(BytesIO(clean(dataset, pseudonyms, Counter())))
    assert (out.StudyDate, out.SeriesDate, out.ContentDate, out.AcquisitionDateTime) == ("20200101", "", "", "2020")


@pytest.mark.parametrize("name", ["GREYSCALE_IMAGE", "RGB_IMAGE"])
def test_ocr_finds_nothing_in_the_scrubbed_ultrasounds(shared, tmp_path, cli, name):
    with zipfile.ZipFile(shared / "data/dicom/deid_data.zip") as archive:
        source = archive.extract(f"ultrasounds/{name}.dcm", tmp_path)
    assert "blacked out" in cli("scrub", source, "--out", tmp_path / "out.dcm").stdout
    before, after = pydicom.dcmread(source), pydicom.dcmread(tmp_path / "out.dcm")
    assert not re.search(r"\w{3}", legible(after))
    assert (before.pixel_array[:20] > 150).any()
    assert not (after.pixel_array[:20] > 100).any()
    assert (before.pixel_array[100:680, 150:850] == after.pixel_array[100:680, 150:850]).all()


def test_the_ocr_of_that_test_reads_text_that_is_there():
    assert PATIENT.mrn in legible(ultrasound(PATIENT))


@pytest.mark.parametrize("kind", ["a late frame", "faint in 16 bits", "inverted", "sideways", "upside down"])
def test_burned_in_text_is_found(tmp_path, kind):
    ink = np.zeros((160, 320), np.uint8)
    cv2.putText(ink, "OKAFOR 0047431", (10, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,), 2)
    ink, blank = ink > 127, np.zeros((160, 320), np.uint16)
    blank[90:150, 100:220] = np.linspace(900, 4000, 120)
    frames = np.where(ink, 60 if "faint" in kind else 4000, blank).astype(np.uint16)
    if kind == "a late frame":
        frames, ink = np.stack([blank, blank, frames]), np.stack([ink & False, ink & False, ink])
    turns = {"sideways": 1, "upside down": 2}.get(kind, 0)
    frames, ink = (np.ascontiguousarray(np.rot90(each, turns, (-2, -1))) for each in (frames, ink))
    dataset = small()
    dataset.set_pixel_data(4000 - frames if kind == "inverted" else frames, f"MONOCHROME{2 - (kind == 'inverted')}", 12)
    dataset.compress(uid.JPEG2000Lossless if kind == "inverted" else uid.RLELossless)
    out = scrubbed(dataset, tmp_path).pixel_array
    assert ((4000 - out if kind == "inverted" else out) == np.where(ink, 0, frames)).all()


def test_an_overlay_in_unused_bits_is_left_behind(tmp_path):
    dataset = small()
    dataset.set_pixel_data(np.full((8, 8), 7, np.uint16), "MONOCHROME2", 12)
    dataset.PixelData = np.full((8, 8), 0x8007, "<u2").tobytes()
    assert scrubbed(dataset, tmp_path).PixelData == np.full((8, 8), 7, "<u2").tobytes()


@pytest.mark.parametrize(
    ("values", "withheld"),
    [
        ({"Modality": "CT", "BodyPartExamined": "HEAD"}, True),
        ({"Modality": "MR", "BodyPartExamined": "", "StudyDescription": "MRT Schädel nativ"}, True),
        ({"Modality": "CT", "BodyPartExamined": "CHEST", "StudyDescription": "CT C-spine and chest"}, True),
        ({"Modality": "PT", "BodyPartExamined": "WHOLEBODY"}, True),
        ({"Modality": "MR", "BodyPartExamined": ""}, True),
        *(
            ({"Modality": "MR", "BodyPartExamined": "", "SeriesDescription": words}, True)
            for words in ("cor hippocampus", "RM hipófisis", "fMRI finger tapping", "CISS abducens", "t2 rectFOV")
        ),
        ({"Modality": "CT", "BodyPartExamined": "ENTIREBODY", "SeriesDescription": "lung window"}, True),
        ({"Modality": "DX", "BodyPartExamined": "JAW", "SOPClassUID": uid.XRay3DCraniofacialImageStorage}, True),
        ({"Modality": "SC", "SamplesPerPixel": 3, "SOPClassUID": uid.SecondaryCaptureImageStorage}, True),
        ({"Modality": "DMS", "SOPClassUID": uid.DermoscopicPhotographyImageStorage}, True),
        ({"Modality": "MR", "BodyPartExamined": "HIP"}, False),
        ({"Modality": "CT", "BodyPartExamined": "ABDOMENPELVIS"}, False),
        ({"Modality": "XC"}, True),
        ({"RecognizableVisualFeatures": "YES"}, True),
        ({"Modality": "MR", "BodyPartExamined": "", "SeriesDescription": "t2_tse_knee_sag"}, False),
        ({"Modality": "CT", "BodyPartExamined": "CHEST", "SeriesDescription": "early phase"}, False),
        ({"Modality": "US", "BodyPartExamined": "NECK"}, False),
    ],
)
def test_what_may_show_a_face(values, withheld):
    assert bool(dicom.face(small(**values))) == withheld


def test_what_cannot_be_cleaned_is_not_written(tmp_path):
    source, out = tmp_path / "in.dcm", tmp_path / "out.dcm"
    small().save_as(source, enforce_file_format=True)
    whole = source.read_bytes()
    with pytest.raises(InputError, match="overwrite"):
        scrub_image(source, source)
    source.write_bytes(whole[:-20])
    with pytest.raises(RefusedError, match="cannot be decoded"):
        scrub_image(source, out)
    for length in range(0, len(whole) - 80, 37):
        source.write_bytes(whole[:length])
        with pytest.raises((InputError, RefusedError)) as raised:
            scrub_image(source, out)
        assert PATIENT.name.family not in str(raised.value)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    "syntax", [uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless]
)
def test_a_frame_must_have_the_size_that_the_header_says(syntax):
    dataset = jpeg(syntax) if syntax in uid.JPEGTransferSyntaxes else small()
    if syntax not in uid.JPEGTransferSyntaxes:
        dataset.set_pixel_data(np.zeros((32, 32), np.uint8), "MONOCHROME2", 8)
        dataset.compress(syntax)
    assert pixels.decode(dataset).frames.shape == (1, dataset.Rows, dataset.Columns, 1)
    dataset.Rows, dataset.Columns = dataset.Rows // 2, dataset.Columns * 2
    with pytest.raises(pixels.PixelError, match="another size"):
        pixels.decode(dataset)


def test_a_damaged_lossless_jpeg_ends_no_process_and_prints_nothing(capfd):
    dataset = jpeg(uid.JPEGLosslessSV1)
    assert (pixels.decode(dataset).frames == 128).all()
    whole, refused = dataset.PixelData, 0
    for at in range(whole.index(b"\xff\xd8"), len(whole)):
        dataset.PixelData = whole[:at] + b"\x20" + whole[at + 1 :]
        try:
            pixels.decode(dataset)
        except pixels.PixelError:
            refused += 1
    assert refused > 20
    assert capfd.readouterr() == ("", "")


def test_a_report_is_searched_for_the_numbers_of_orders_and_specimens():
    known = known_from(small(FillerOrderNumberImagingServiceRequest="F7712009", ContainerIdentifier="S21-4471"))
    assert {"F7712009", "S21-4471"} <= set(known.numbers)


def test_a_files_own_uid_may_be_written_as_another_type(tmp_path):
    dataset = small()
    dataset.add_new("SOPInstanceUID", "LO", "1.2.3")
    assert scrubbed(dataset, tmp_path).SOPInstanceUID.startswith("2.25.")


def test_a_frame_with_more_bits_than_its_header_says_keeps_them():
    dataset, picture = small(), np.arange(0, 4096, 4, np.uint16).reshape(32, 32)
    dataset.set_pixel_data(picture, "MONOCHROME2", 12)
    dataset.compress(uid.JPEG2000Lossless)
    dataset.BitsStored, dataset.HighBit = 10, 9
    pixels.black_out(dataset, pixels.decode(dataset), [])
    assert (dataset.pixel_array == picture).all()


def test_a_jpeg_ls_frame_that_is_cut_short_never_reaches_its_codec(monkeypatch):
    dataset, reached = small(), []
    dataset.compress(uid.JPEGLSLossless)
    dataset.PixelData = dataset.PixelData.replace(b"\xff\xd9", b"\xff\x7e")
    monkeypatch.setattr(pixels, "get_decoder", reached.append)
    with pytest.raises(pixels.PixelError, match="cannot be decoded"):
        pixels.decode(dataset)
    assert not reached
