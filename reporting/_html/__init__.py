"""The report, and a notebook's view of a fit."""

from taskgrove.reporting._html.pages import Findings, Image, render
