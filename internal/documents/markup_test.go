package documents

import (
	"strings"
	"testing"
)

func TestHTML(t *testing.T) {
	const links = `<li><a href="a.html">A</a><li><a href="#b">B</a><li><a href="c.html">C</a>`
	checkAll(t, "a.html", [][2]string{
		{"<title>T &amp; U</title><style>p{}</style><p>a\n <b>b</b>c&nbsp;&lt;&#233;<script>x</script><p hidden>y", "[T & U] a bc <é"},
		{`<title>T — Site</title><h1>T<a class="headerlink">¶</a></h1>a<h2>A</h2>b`, "[T] a [T: A] b"},
		{`<div>Menu</div><div role="main"><header>a</header><nav>x</nav><aside>b</aside></div><div>Legal</div>`, "[] a\n\nb"},
		{`<header>Site</header><article><header>a</header>the whole text</article><div id="footer">Legal</div>`, "[] a\n\nthe whole text"},
		{`<div class="menu">Soup, and then fish</div>a`, "[] Soup, and then fish\n\na"},
		{"<ul>" + links + "</ul>a", "[] a"},
		{"<ul>" + links + " is best</ul>", "[] - A\n\n- B\n\n- C is best"},
		{"<ul>" + strings.ReplaceAll(links, "C<", "<code>C</code><") + "</ul>", "[] - A\n\n- B\n\n- C"},
		{`<ol start="3"><li><p>a<li><li>b</ol>c`, "[] 3. a\n\n5. b\n\nc"},
		{"<pre>\nif a:\n  <span class=linenos>2</span>b &gt; 1\n</pre>", "[] if a:\n  b > 1"},
		{"<dl><dt>f()<dt>g()<dd><p>a<p>b<dt>h()</dl>c", "[] f()\ng()\na\n\nb\n\nh()\n\nc"},
		{"<table><caption>C</caption><tr><th>a<th>b<tr><td><p>c<p>d<td>e</table>", "[] C\na | b\nc d | e"},
		{"<table><tr><td>a<td><h2>A</h2>b</table>", "[] a [: A] b"},
		{`a<br>b<br><br>2<sup>32</sup>, 1<sup>st</sup><sup><a href="#n">1</a></sup> hy&shy;phen`, "[] a\nb\n\n2^32, 1st 1 hyphen"},
	})
}

func TestMarkdown(t *testing.T) {
	checkAll(t, "a.md", [][2]string{
		{"---\ndate: 2020\ntitle: 'It''s: T'\n---\n# A\na", "[It's: T: A] a"},
		{"---\ntitle: T\n---\n# T\na", "[T] a"},
		{"+++\ntitle = \"T \\\"U\\\"\"\n+++\na", `[T "U"] a`},
		{"---\n\nNo front matter\n\n---\na", "[] No front matter\n\na"},
		{"T\n=\n*a* [b](c) `<d>` &amp; ![e](f)\ng", "[T] a b <d> & g"},
		{"```sh\n# no heading \n  ls\n```", "[] # no heading\n  ls"},
		{"| a | b |\n|---|---|\n| 1 | 2<br>3 |", "[] a | b\n1 | 2 3"},
		{"A List<String> in a <script> tag, <b>bold</b><!-- x -->.\n\nMore", "[] A List<String> in a <script> tag, bold.\n\nMore"},
		{"<h1 align=center>T</h1>\n\n<details><summary>a</summary>\n\nb\n</details>", "[T] a\n\nb"},
		{"a\n\n<template>\n\nb\n\n<hostname>\n\n<script>c()</script>", "[] a\n\n<template>\n\nb\n\n<hostname>"},
		{"- [a](a.md)\n- [b](b.md)\n- [c](c.md)\n\nd\n\n- [e](#e)\n- [f](#f)\n- [g](#g)", "[] - a\n\n- b\n\n- c\n\nd"},
	})
}

func TestHTMLThatOnlyLooksLikeControls(t *testing.T) {
	checkAll(t, "a.html", [][2]string{
		{`<h1>T</h1><h2><button>Why?</button></h2><div aria-hidden="true">So.</div><button>Copy</button>`, "[T: Why?] So."},
		{`<ul><li><a href=#a>A</a> 1815<li><a href=#b>B</a> 1816<li><a href=#c>C</a> 1817</ul>`, "[] - A 1815\n\n- B 1816\n\n- C 1817"},
	})
}

func TestRSTReadsAsDocutilsRendersIt(t *testing.T) {
	got := show(t, "testdata/guide.rst")
	want := strings.Replace(show(t, "testdata/guide.html"), "Keep left\n\n", "Keep left\n", 1) // docutils gives each line a block
	if got != want || !strings.Contains(got, "[The Boat Guide: Locks: Sizes] Lock | Feet\nBath Deep | 19\n") {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestRSTOfSphinx(t *testing.T) {
	checkAll(t, "a.rst", [][2]string{
		{":func:`~os.path.join`, :ref:`the guide <g>`, :c:type:`!int`, `<a.org>`_ [1]_", "[] join, the guide, int, a.org [1]"},
		{".. function:: f(*a, **k)\n   :noindex:\n\n   Does it.\n\n   :param x: a\n      b", "[] f(*a, **k)\nDoes it.\n\nparam x: a b"},
		{".. note:: Mind\n   the *gap*.\n\n.. versionadded:: 3.2\n   All.", "[] Note: Mind the gap.\n\nNew in version 3.2: All."},
		{".. toctree::\n\n   a\n\n.. index:: b\n\nc\n\n----\n\n.. [1] d", "[] c\n\n[1] d"},
		{"|c| |loop| |unknown|\n\n.. |c| unicode:: 0xA9 .. sign\n.. |loop| replace:: |loop|", "[] © |loop| |unknown|"},
		{".. title:: T\n\n::\n\n\ta\n\t\tb", "[T] a\n        b"},
		{"+---+---+\n| a | b |\n|   +---+\n| c | d |\n+---+---+", "[] a | b\nc | d"},
	})
}
