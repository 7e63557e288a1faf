"""The work behind the routes that take no scan: on people, keys and the audit trail."""

from dataclasses import asdict

from sellion.gallery.gallery import Gallery
from sellion.gallery.keys import Key
from sellion.service import forms, replies


def people(gallery: Gallery, form: forms.PageForm, caller: Key) -> replies.People:
    found = gallery.listing(form.search if isinstance(form, forms.SearchForm) else "")
    page = found[form.offset : form.limit and form.offset + form.limit]
    return replies.People(
        people=[replies.Person(person=each.name, scans=each.scans) for each in page], total=len(found)
    )


def scans(gallery: Gallery, form: forms.PersonForm, caller: Key) -> replies.Scans:
    stored = [replies.StoredScan(**asdict(scan)) for scan in gallery.scans(form.person)]
    return replies.Scans(person=form.person, scans=stored)


def rename(gallery: Gallery, form: forms.RenameForm, caller: Key) -> replies.Named:
    gallery.rename(form.person, form.name, by=caller.name)
    return replies.Named(person=form.name)


def delete(gallery: Gallery, form: forms.DeleteForm, caller: Key) -> replies.Person:
    return replies.Person(person=form.person, scans=gallery.delete(form.person, form.scan, by=caller.name))


def keys(gallery: Gallery) -> replies.Keys:
    return replies.Keys(keys=[described(key) for key in gallery.keys])


def add_key(gallery: Gallery, form: forms.NewKeyForm, caller: Key) -> replies.NewKey:
    return replies.NewKey(name=form.name, role=form.role, secret=gallery.keys.add(form.name, form.role, by=caller.name))


def remove_key(gallery: Gallery, form: forms.KeyForm, caller: Key) -> replies.Key:
    return described(gallery.keys.remove(form.name, by=caller.name))


def described(key: Key) -> replies.Key:
    return replies.Key(name=key.name, role=key.role, date=key.date)


def audit(gallery: Gallery, form: forms.AuditForm) -> replies.Audit:
    return replies.Audit(entries=[replies.Entry(**asdict(entry)) for entry in gallery.audit(form.limit, form.before)])
