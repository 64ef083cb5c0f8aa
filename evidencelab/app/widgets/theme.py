"""Light and dark themes, and icons that are recoloured with the theme.

Call `get_theme().set_mode("system")` once at start-up. `set_style_kind` selects a widget's style.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Literal, cast

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QWidget,
)

from evidencelab.app.widgets.icons import ScalableIconEngine
from evidencelab.app.widgets.text_scale import rescale_widget, update_font_size
from evidencelab.figures import palette as figures
from evidencelab.figures.elements import Colour

type ThemeMode = Literal["system", "light", "dark"]
type StyleKind = Literal[
    "",
    "title",  # labels
    "heading",
    "muted",
    "caution",
    "card",  # a frame or a button
    "info",  # banners: a frame or a label
    "good",
    "warning",
    "bad",
    "primary",  # push buttons
    "link",
    "segmented",  # a frame that holds checkable push buttons
]
_RESOURCES = Path(str(files("evidencelab.resources")))


@dataclass(frozen=True)
class WidgetColours:
    """Colours of widget backgrounds and borders. Text and data use the figures' palette."""

    window: str
    raised: str
    stripe: str
    hover: str
    track: str
    line: str
    border: str
    disabled: str
    selected: str
    solid: str
    solid_hover: str
    good_background: str
    warning_background: str
    bad_background: str


LIGHT = WidgetColours(
    window="#f4f5f8",
    raised="#ffffff",
    stripe="#f9fafc",
    hover="#eaedf3",
    track="#e6e9ef",
    line="#dfe3ea",
    border="#c9cfda",
    disabled="#a0a7b4",
    selected="#deeafc",
    solid="#2563c9",
    solid_hover="#1d53ad",
    good_background="#def3ea",
    warning_background="#fcf0d6",
    bad_background="#fce4e1",
)
DARK = WidgetColours(
    window="#15181e",
    raised="#2a303b",
    stripe="#21252e",
    hover="#313846",
    track="#20242d",
    line="#2e3440",
    border="#414959",
    disabled="#667083",
    selected="#263c60",
    solid="#336fd6",
    solid_hover="#2a60bd",
    good_background="#17382f",
    warning_background="#3d3118",
    bad_background="#472322",
)
_SCHEMES = {
    "system": Qt.ColorScheme.Unknown,
    "light": Qt.ColorScheme.Light,
    "dark": Qt.ColorScheme.Dark,
}


class Theme(QObject):
    """The active theme: `colours` for widgets, `palette` for text and data."""

    changed = Signal()

    def __init__(self, application: QApplication) -> None:
        super().__init__(application)
        self.mode: ThemeMode = "system"
        self.is_dark, self.colours, self.palette = False, LIGHT, figures.LIGHT
        self.text_scale, self._has_rescaled = 1.0, False
        self._application = application
        self._is_applied = False
        self._icon_colours: dict[Colour, QColor] = {}
        self._disabled_icon_colour = QColor()
        application.styleHints().colorSchemeChanged.connect(self._apply_theme)
        application.focusChanged.connect(self._on_focus_changed)

    def set_mode(self, mode: ThemeMode) -> None:
        """Apply the light or dark theme, or track the system's colour scheme."""
        self.mode = mode
        self._application.styleHints().setColorScheme(_SCHEMES[mode])  # for the title bar
        self._apply_theme()

    def set_text_scale(self, text_scale: float) -> None:
        """Set the size of all text, including the plots', as a multiple of the system's."""
        if (ratio := text_scale / self.text_scale) == 1:
            return
        application, font = self._application, self._application.font()
        self.text_scale, self._has_rescaled = text_scale, True
        font.setPointSizeF(ratio * font.pointSizeF())
        application.setFont(font)
        for widget in application.allWidgets():
            rescale_widget(widget, ratio)
        self._apply_style_sheet()

    def scale_length(self, length: int) -> int:
        """Convert `length`, in pixels at the normal text size, to the current text size."""
        return round(self.text_scale * length)

    def get_colour(self, colour: Colour) -> QColor:
        """Return the current colour for a palette role or a model's colour index."""
        return QColor(self.palette.resolve_colour(colour))

    def get_icon(self, name: str, colour: Colour = "ink") -> QIcon:
        """Return the qtawesome icon `name` (such as "mdi6.play"), recoloured with the theme."""
        import qtawesome

        # The icon reads this shared QColor on every paint, and a theme change mutates it.
        icon_colour = self._icon_colours.setdefault(colour, self.get_colour(colour))
        icon: QIcon = qtawesome.icon(
            name, color=icon_colour, color_disabled=self._disabled_icon_colour
        )
        return QIcon(ScalableIconEngine(icon))

    def _on_focus_changed(self) -> None:
        """Show the focus ring only for keyboard focus; otherwise it resembles a selection."""
        if widget := QApplication.focusWidget():
            window = widget.window()
            keyboard_focus_attribute = Qt.WidgetAttribute.WA_KeyboardFocusChange
            if QApplication.mouseButtons():
                window.setAttribute(keyboard_focus_attribute, False)
            set_focus_ring(widget, window.testAttribute(keyboard_focus_attribute))

    def _apply_theme(self) -> None:
        application = self._application
        system_is_dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
        is_dark = system_is_dark if self.mode == "system" else self.mode == "dark"
        if self._is_applied and is_dark == self.is_dark:
            return
        if not self._is_applied:
            application.setStyle("Fusion")
            application.setWindowIcon(QIcon(str(_RESOURCES / "icon.svg")))
        self._is_applied, self.is_dark = True, is_dark
        self.colours, self.palette = (DARK, figures.DARK) if is_dark else (LIGHT, figures.LIGHT)
        for colour, icon_colour in self._icon_colours.items():
            icon_colour.setRgb(self.get_colour(colour).rgb())
        self._disabled_icon_colour.setRgb(QColor(self.colours.disabled).rgb())
        application.setPalette(self._build_qt_palette())
        self._apply_style_sheet()

    def _apply_style_sheet(self) -> None:
        self._application.setStyleSheet(self._build_style_sheet())
        # A new style sheet restores the font that each widget had when it was first styled.
        for widget in self._application.allWidgets() if self._has_rescaled else ():
            update_font_size(widget)
        self.changed.emit()

    def _build_qt_palette(self) -> QPalette:
        colours, palette, role = self.colours, self.palette, QPalette.ColorRole
        qt_palette = QPalette(QColor(colours.raised), QColor(colours.window))
        text_roles = (role.WindowText, role.Text, role.ButtonText, role.ToolTipText)
        for colour, roles in (
            (palette.ink, (*text_roles, role.HighlightedText)),
            (palette.ground, (role.Base,)),
            (palette.muted, (role.PlaceholderText,)),
            (palette.accent, (role.Link, role.LinkVisited, role.Accent)),
            (colours.stripe, (role.AlternateBase,)),
            (colours.raised, (role.ToolTipBase,)),
            (colours.selected, (role.Highlight,)),
            (colours.line, (role.Light, role.Midlight)),
            (colours.border, (role.Mid, role.Dark)),
        ):
            for colour_role in roles:
                qt_palette.setColor(colour_role, QColor(colour))
        for colour_role in text_roles:
            qt_palette.setColor(QPalette.ColorGroup.Disabled, colour_role, QColor(colours.disabled))
        return qt_palette

    def _build_style_sheet(self) -> str:
        theme_directory, font_size = _RESOURCES / "theme", self._application.font().pointSizeF()
        return Template((theme_directory / "style.qss").read_text(encoding="utf-8")).substitute(
            asdict(self.palette) | asdict(self.colours),
            images=theme_directory.as_posix(),
            title_size=round(1.45 * font_size),
            heading_size=round(0.9 * font_size),
        )


def get_theme() -> Theme:
    """Return the application's `Theme`, creating it on first use."""
    application = cast(QApplication, QApplication.instance())
    theme = application.findChild(Theme, options=Qt.FindChildOption.FindDirectChildrenOnly)
    return theme or Theme(application)


def set_style_kind[Widget: QWidget](widget: Widget, kind: StyleKind) -> Widget:
    """Set the `kind` property that the style sheet selects on, and return `widget`."""
    if kind != widget.property("kind"):
        _set_style_property(widget, "kind", kind)
    return widget


def set_focus_ring(widget: QWidget, visible: bool) -> None:
    """Set whether `widget` is outlined while it has the focus."""
    if visible != bool(widget.property("ring")):
        _set_style_property(widget, "ring", visible)


@contextmanager
def oversample_icons(root: QWidget, factor: int) -> Iterator[None]:
    """In the block, the icons in `root` stay sharp when painted at `factor` times their size."""
    image_types = QAbstractButton, QAbstractItemView, QAbstractSpinBox, QComboBox
    widgets = [
        widget
        for widget in root.findChildren(QWidget)
        if factor > 1 and isinstance(widget, image_types) and widget.isVisible()
    ]

    def set_oversampling(value: int) -> None:
        ScalableIconEngine.oversampling = value
        for widget in widgets:
            _set_style_property(widget, "oversampled", value > 1)

    set_oversampling(factor)
    try:
        yield
    finally:
        set_oversampling(1)


def _set_style_property(widget: QWidget, name: str, value: object) -> None:
    widget.setProperty(name, value)
    if widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        QApplication.sendEvent(widget, QEvent(QEvent.Type.StyleChange))  # applies the new padding
