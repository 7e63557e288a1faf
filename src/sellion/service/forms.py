"""What a request may hold. The descriptions are the API's reference."""

from typing import Annotated, ClassVar, Literal, Self, get_origin

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import FormData, QueryParams
from starlette.exceptions import HTTPException

from sellion.model.parts import LOWEST_FMR
from sellion.results import DEFAULT_FMR, DEFAULT_FPIR

_LARGEST_ID = 2**62
_Burst = Annotated[
    list[UploadFile], Field(description="A scan file or a recording. Repeat the field for a burst of one person.")
]
_Fmr = Annotated[float, Field(ge=LOWEST_FMR, lt=1, description="The false match rate to decide at.")]


class Form(BaseModel):
    # A misspelt `fmr` must not leave the decision at a looser rate than the client meant.
    model_config = ConfigDict(extra="forbid")
    never_empty: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, fields: FormData | QueryParams) -> Self:
        """An empty field counts as absent, unless its absence would widen a deletion."""
        values: dict[str, list[object]] = {}
        lists = {name for name, field in cls.model_fields.items() if get_origin(field.annotation) is list}
        for name, value in fields.multi_items():
            if value != "" or name in cls.never_empty:
                values.setdefault(name, []).append(value)
        for name, given in values.items():
            if given[1:] and name not in lists:
                raise _bad_field(name, "it is given more than once")
        try:
            return cls.model_validate({name: v if name in lists else v[0] for name, v in values.items()})
        except ValidationError as error:
            fault = error.errors()[0]
            what = "it must be an uploaded file" if "UploadFile" in fault["msg"] else fault["msg"].lower()
            raise _bad_field(str(fault["loc"][0]), what) from None


class PersonForm(Form):
    # In the body, since URLs reach the logs of proxies, and clients rewrite names such as "..".
    person: str = Field(description="The person's name.")


class RenameForm(PersonForm):
    name: str = Field(description="Their new name.")


class DeleteForm(PersonForm):
    never_empty = ("scan",)
    scan: int | None = Field(None, description="The id of the one scan to erase.")


class PageForm(Form):
    offset: int = Field(0, ge=0, description="How many people to pass over.")
    limit: int | None = Field(None, ge=1, description="The most to list. By default, all.")


class SearchForm(PageForm):
    search: str = Field("", max_length=200, description="Words of a name. Case, accents and order don't count.")


class KeyForm(Form):
    name: str = Field(description="The key's name.")


class NewKeyForm(KeyForm):
    role: Literal["door", "desk", "admin", "metrics"] = Field(description="door, desk, admin or metrics.")


class AuditForm(Form):
    before: int | None = Field(None, ge=0, le=_LARGEST_ID)
    limit: int = Field(1000, ge=1, le=10_000)


class CalibrationForm(Form):
    camera: UploadFile | str = Field(description="A calibration file, or fx,fy,cx,cy.")


class ReadingForm(Form):
    camera: UploadFile | str | None = Field(None, description="A depth image's calibration file, or fx,fy,cx,cy.")
    unit: str | None = Field(
        None,
        description="mm, cm, m, metres per step, 1/m or unknown. By default, the one that gives a life-size face.",
    )
    mirrored: bool = Field(False, description="The scans are mirror images.")
    folder: bool = Field(False, description="The files are a folder's: pass over textures, photos and the like.")


class InspectForm(ReadingForm):
    scan: _Burst
    picture: bool = Field(False, description="Also draw the face with its landmarks.")


class CompareForm(ReadingForm):
    a: _Burst
    b: _Burst
    camera_b: UploadFile | str | None = Field(None, description="The calibration of `b`, where it differs.")
    unit_b: str | None = Field(None, description="The unit of `b`, where it differs.")
    mirrored_b: bool | None = Field(None, description="Whether `b` is mirrored, where it differs.")
    fmr: _Fmr = DEFAULT_FMR
    picture: bool = Field(False, description="Also draw a map of where the faces differ.")

    def reading_of_b(self) -> ReadingForm:
        return ReadingForm(
            camera=self.camera_b or self.camera,
            unit=self.unit_b or self.unit,
            folder=self.folder,
            mirrored=self.mirrored if self.mirrored_b is None else self.mirrored_b,
        )


class IdentifyForm(ReadingForm):
    scan: _Burst
    fpir: float = Field(
        DEFAULT_FPIR, ge=LOWEST_FMR, lt=1, description="The share of strangers' searches that may name somebody."
    )
    top: int = Field(5, ge=1, le=100, description="How many candidates to list.")


class EnrollForm(ReadingForm, PersonForm):
    scan: _Burst
    force: bool = Field(False, description="Store a face that is not this person's, or that is someone else's.")


class VerifyForm(ReadingForm, PersonForm):
    scan: _Burst
    fmr: _Fmr = DEFAULT_FMR


def _bad_field(name: str, what: str) -> HTTPException:
    return HTTPException(400, f'"{name[:40]}": {what}')
