#!/bin/sh
# Makes the fixtures from river.ms, river.tex and guide.rst, and what pdftotext and docutils read in them.
# On Debian it needs groff, ghostscript, texlive-latex-base, libreoffice-writer, qpdf, poppler-utils and python3-docutils.
set -eu
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

rst2html5 --stylesheet-path= --syntax-highlight=none --halt=warning guide.rst guide.html
groff -Kutf8 -ms -Tpdf river.ms >groff.pdf
groff -Kutf8 -ms -Tps river.ms | ps2pdf - ghostscript.pdf
pdflatex -output-directory "$work" -jobname pdftex river.tex >/dev/null
cp "$work/pdftex.pdf" .
cp guide.html "$work/libreoffice.html"
soffice "-env:UserInstallation=file://$work" --headless --convert-to pdf:writer_web_pdf_Export "$work/libreoffice.html"
for name in groff ghostscript pdftex libreoffice; do pdftotext -raw $name.pdf $name.pdftotext; done

qpdf --encrypt secret owner 256 -- groff.pdf password.pdf
qpdf --encrypt '' owner 256 --modify=none -- groff.pdf read-only.pdf
gs -q -o scan.pdf -sDEVICE=pdfimage8 -r20 -dLastPage=1 groff.pdf
qpdf --empty --pages groff.pdf 1 scan.pdf 1 -- half-scanned.pdf
