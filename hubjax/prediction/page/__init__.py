"""The page on which a person checks labels. It is one file, and loads nothing."""

import base64
import collections
import hashlib
import importlib.resources
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from hubjax.prediction.corrections import SUPPORT_PREFIX
from hubjax.tables.writing import encodable

if TYPE_CHECKING:
    from hubjax.prediction.review import Review, Row

Pictures = Mapping[str, bytes]

PAGE_MARK = b'<meta name="generator" content="hubjax predict">'

_MOST_NOVEL, _NOVEL_SHARE = 12, 0.05


class _Section(NamedTuple):
    """Positions in the page's items, with a remark on each if there are `hints`."""

    title: str
    note: str
    items: list[int]
    is_class: bool = False
    hints: tuple[str, ...] = ()


def _text(value: object) -> str:
    return "" if value is None else encodable(str(value))


def _item(row: "Row", picture: bytes | None) -> list[Any]:
    """What review.js shows on a card."""
    confidence = None if row.confidence is None else round(100 * row.confidence)
    texts = map(_text, (row.name, row.label, row.runner_up))
    return [*texts, confidence, row.confirmed, base64.b64encode(picture or b"").decode()]


def _doubts(review: "Review", items: list[list[Any]], pictures: Pictures) -> _Section:
    """Adds items for the doubtful supports that are not among the queries."""
    task, section = review.task, _Section("Doubtful supports", "Check their labels.", [])
    places, hints = dict(task.query_of), []
    for row, name, doubt in review.doubtful_supports():
        if row not in places and task.support:
            label = review.classes[task.support.class_index[row]]
            texts = map(
                _text, (f"{SUPPORT_PREFIX}{name}", label, review.doubts.mislabelled.get(row))
            )
            picture = base64.b64encode(pictures.get(str(name), b"")).decode()
            places[row] = len(items)
            items.append([*texts, None, str(name) in task.relabelled, picture])
        section.items.append(places[row])
        hints.append(_text(doubt))
    return section._replace(hints=tuple(hints))


def _strays(review: "Review") -> _Section:
    novelty = {i: row.novelty for i, row in enumerate(review.rows) if row.novelty is not None}
    order = sorted(novelty, key=lambda i: -novelty[i])
    if review.unknown is None:
        count = min(_MOST_NOVEL, round(_NOVEL_SHARE * len(order)))
        return _Section("May fit no class", "The rows least like any class.", order[:count])
    confirmed = (i for i, row in enumerate(review.rows) if row.confirmed)
    strays = [i for i in (*order, *confirmed) if review.rows[i].label == review.unknown]
    return _Section("Fit no class", f"Labelled {_text(review.unknown)}; strangest first.", strays)


def _classes(review: "Review") -> Iterator[_Section]:
    members, rows = collections.defaultdict(list), review.rows
    for i in sorted(range(len(rows)), key=lambda i: (rows[i].confirmed, rows[i].confidence or 0)):
        members[rows[i].label].append(i)
    for label in review.classes:
        yield _Section(_text(label), "Least sure first.", members[label], is_class=True)
    yield _Section("Unlabelled", "Label examples of two classes or more.", members[None])


def render_page(review: "Review", pictures: Pictures, support_pictures: Pictures) -> str:
    """Renders a review, with any WebP pictures of the queries and of the supports, by name."""
    import jinja2

    task = review.task
    items = [_item(row, pictures.get(str(row.name))) for row in review.rows]
    sections = [
        _Section("Label these next", "Their labels would help most.", review.suggested),
        _doubts(review, items, support_pictures),
        _strays(review),
        *_classes(review),
    ]
    # Changes are kept under the queries' identity, so they outlast a page that is written again.
    identity = hashlib.sha256(ascii(task.names).encode() + task.queries[:8].tobytes()).hexdigest()
    data = {
        "key": f"hubjax-1-{identity[:16]}",
        "classes": [
            _text(label) for label in (*review.classes, review.unknown) if label is not None
        ],
        "relabelled": [[_text(SUPPORT_PREFIX + n), _text(v)] for n, v in task.relabelled.items()],
        "sections": [section._asdict() for section in sections if section.items],
        "items": items,
    }
    files = importlib.resources.files(__package__)
    html, css, js = ((files / f"review.{end}").read_text("utf-8") for end in ("html", "css", "js"))
    remarks = filter(None, (review.describe_accuracy(), *review.describe_confusions()))
    return jinja2.Template(html, autoescape=True).render(
        rows=len(review.rows),
        classes=len(review.classes),
        remarks=list(map(_text, remarks)),
        data=data,
        css=css,
        js=js,
        script_hash=base64.b64encode(hashlib.sha256(js.encode()).digest()).decode(),
    )
