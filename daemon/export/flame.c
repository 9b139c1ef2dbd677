// SPDX-License-Identifier: GPL-2.0
#include "export/flame.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/abbreviate.h"
#include "base/text.h"
#include "export/stacks.h"
#include "export/writer.h"

#define ROW_HEIGHT 18
#define HEAD_HEIGHT 76
#define FOOT_HEIGHT 28
#define MAX_DEPTH 1000
/* Fractions of the whole width: the least that is drawn, and the least that is labelled. */
#define MIN_WIDTH 0.0002
#define MIN_LABELLED 0.02
/* About as many letters fit the whole width of a usual window. */
#define LETTERS_ACROSS 180

/* Names reach the script only as the text of elements, never as code. */
static const char script[] =
	"const $ = id => document.getElementById(id);\n"
	"const frames = [...$('frames').children].map(e => {\n"
	"  const tip = e.firstChild.textContent;\n"
	"  return {e, tip, name: tip.slice(0, tip.lastIndexOf('\\n')), y: +e.getAttribute('y'),\n"
	"    x: +e.dataset.x, w: +e.dataset.w};\n"
	"});\n"
	"const all = frames[0];\n"
	"function zoom(to) {\n"
	"  for (const f of frames) {\n"
	"    const left = Math.max(f.x, to.x), w = (Math.min(f.x + f.w, to.x + to.w) - left) / to.w;\n"
	"    f.e.style.display = w > 1e-6 ? '' : 'none';\n"
	"    if (w <= 1e-6) continue;\n"
	"    f.e.setAttribute('x', 100 * (left - to.x) / to.w + '%');\n"
	"    f.e.setAttribute('width', 100 * w + '%');\n"
	"    f.e.style.opacity = f.y > to.y ? 0.55 : 1;\n"
	"    const forms = [f.name, f.e.dataset.brief, f.e.dataset.unscoped].filter(Boolean);\n"
	"    f.e.lastChild.textContent = w < 0.02 ? '' :\n"
	"      forms.find(form => form.length * 7 < w * innerWidth) || forms.pop();\n"
	"  }\n"
	"}\n"
	"function search(text) {\n"
	"  const hits = new Set(frames.filter(f => text && f != all && f.name.includes(text)));\n"
	"  let sum = 0, end = 0;\n"
	"  for (const f of frames) f.e.classList.toggle('hit', hits.has(f));\n"
	"  for (const f of [...hits].sort((a, b) => a.x - b.x)) {\n"
	"    sum += Math.max(0, f.x + f.w - Math.max(f.x, end));\n"
	"    end = Math.max(end, f.x + f.w);\n"
	"  }\n"
	"  $('matched').textContent = !text ? '' : !hits.size ? 'No drawn frame matches' :\n"
	"    'Drawn frames that match: ' + (100 * sum / all.w).toFixed(1) + '%';\n"
	"}\n"
	"for (const f of frames) {\n"
	"  f.e.onclick = () => zoom(f);\n"
	"  f.e.onmouseover = () => $('detail').textContent =\n"
	"    f.tip.slice(f.name.length + 1) + ': ' + f.name;\n"
	"}\n"
	"$('box').style.display = 'inline';\n"
	"$('search').oninput = () => search($('search').value);\n"
	"onkeydown = event => { if (event.key == 'Escape') zoom(all); };\n";

/* Where a node is drawn, in the unit of its value. */
struct frame {
	uint64_t total;
	uint64_t next; /* the left edge of its next child */
	uint32_t depth;
};

struct flame {
	const struct snapshot *snapshot;
	const struct flame_options *options;
	struct strings names;
	struct frame *frames; /* one per node */
	struct frame all;
	uint32_t *drawn;
	size_t n_drawn, n_left_out;
	uint32_t deepest;
	double largest_change;
	FILE *out;
};

static void flame_clearp(struct flame *flame)
{
	strings_clear(&flame->names);
	free(flame->frames);
	free(flame->drawn);
}

static struct frame *parent_of(struct flame *flame, size_t node)
{
	const uint32_t parent = flame->snapshot->nodes.items[node].parent;

	return parent == NODE_NO_PARENT ? &flame->all : &flame->frames[parent];
}

static const char *name_of(const struct flame *flame, uint32_t node)
{
	return flame->names.items[node_name(flame->snapshot, &flame->snapshot->nodes.items[node])];
}

static int compare_frames(const void *left, const void *right, void *context)
{
	const struct flame *flame = context;
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	if (flame->frames[a].depth != flame->frames[b].depth)
		return flame->frames[a].depth < flame->frames[b].depth ? -1 : 1;
	return strcmp(name_of(flame, a), name_of(flame, b)) ?: (a > b) - (a < b);
}

static void lay_out(struct flame *flame)
{
	const struct snapshot *snapshot = flame->snapshot;
	const int64_t *changes = flame->options->changes;

	for (size_t i = snapshot->nodes.count; i--;) {
		flame->frames[i].total +=
			node_value(&snapshot->nodes.items[i], flame->options->by_calls);
		parent_of(flame, i)->total += flame->frames[i].total;
	}
	for (uint32_t i = 0; i < snapshot->nodes.count; i++) {
		struct frame *frame = &flame->frames[i];

		frame->depth = parent_of(flame, i)->depth + 1;
		if (frame->depth > MAX_DEPTH ||
		    (double)frame->total < (double)flame->all.total * MIN_WIDTH) {
			flame->n_left_out++;
			continue;
		}
		flame->drawn[flame->n_drawn++] = i;
		flame->deepest = MAX(flame->deepest, frame->depth);
		if (changes)
			flame->largest_change =
				MAX(flame->largest_change, fabs((double)changes[i]));
	}
	qsort_r(flame->drawn, flame->n_drawn, sizeof(*flame->drawn), compare_frames, flame);
}

/* @text has passed through text_escape(). */
static void write_text(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("<>&\"'", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
	}
}

static void write_value(const struct flame *flame, double value)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;

	if (flame->options->by_calls) {
		fprintf(flame->out, "%.0f call%s", value, value == 1 ? "" : "s");
		return;
	}
	for (; value >= 1000 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1000;
	fprintf(flame->out, "%.*f %s", unit ? 2 : 0, value, units[unit]);
}

static void write_colour(const struct flame *flame, const char *name, int64_t change)
{
	unsigned int hash = 0;

	if (flame->options->changes) {
		const double part = change ? fabs((double)change) / flame->largest_change : 0;

		fprintf(flame->out, "hsl(%d,%d%%,%.0f%%)", change > 0 ? 0 : 220, change ? 90 : 0,
			92 - 30 * part);
		return;
	}
	for (; *name; name++)
		hash = hash * 31 + (unsigned char)*name;
	fprintf(flame->out, "hsl(%u,85%%,%u%%)", 8 + hash % 44, 60 + hash / 44 % 14);
}

/* A shorter form of a frame's name, for the script to choose on a zoom. */
static void write_form(FILE *out, const char *key, const char *text,
		       const struct snapshot_node *node)
{
	fprintf(out, " data-%s=\"", key);
	write_text(out, text);
	fprintf(out, "%s\"", site_label(node->site).text);
}

/* A frame is a viewport of its own, which cuts its label off at the edge. */
static void write_frame(const struct flame *flame, const struct frame *frame, const char *name,
			int64_t change, const struct snapshot_node *node)
{
	const double whole = (double)flame->all.total, width = (double)frame->total / whole;
	CLEANUP(free) char *brief = strdup(name);
	const char *label = name;
	FILE *out = flame->out;

	fprintf(out,
		"<svg x=\"%.4f%%\" y=\"%u\" width=\"%.4f%%\" height=\"%d\" data-x=\"%" PRIu64
		"\" data-w=\"%" PRIu64 "\"",
		100 * (double)frame->next / whole,
		HEAD_HEIGHT + (flame->deepest - frame->depth) * ROW_HEIGHT, 100 * width,
		ROW_HEIGHT - 1, frame->next, frame->total);
	if (brief) {
		const double room = width * LETTERS_ACROSS;
		const char *unscoped;

		abbreviate(brief, 0);
		unscoped = abbreviate_unscoped(brief);
		if (strcmp(brief, name) != 0)
			write_form(out, "brief", brief, node);
		if (unscoped != brief)
			write_form(out, "unscoped", unscoped, node);
		if ((double)strlen(name) >= room)
			label = (double)strlen(brief) < room ? brief : unscoped;
	}
	fputs("><title>", out);
	write_text(out, name);
	fputs(site_label(node->site).text, out);
	fputc('\n', out);
	write_value(flame, (double)frame->total);
	fprintf(out, ", %.2f%%%s", 100 * width, node->estimated ? ", caller estimated" : "");
	if (change) {
		fputs(change > 0 ? ", self +" : ", self -", out);
		write_value(flame, fabs((double)change));
	}
	fputs("</title><rect width=\"100%\" height=\"100%\" fill=\"", out);
	write_colour(flame, name, change);
	fputs("\"/><text x=\"3\" y=\"13\">", out);
	if (width >= MIN_LABELLED) {
		write_text(out, label);
		fputs(site_label(node->site).text, out);
	}
	fputs("</text></svg>\n", out);
}

static void write_head(const struct flame *flame, const char *title)
{
	const unsigned int height = HEAD_HEIGHT + (flame->deepest + 1) * ROW_HEIGHT + FOOT_HEIGHT;
	FILE *out = flame->out;

	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\""
		" font-family=\"sans-serif\" font-size=\"12\">\n"
		"<style>#frames{cursor:pointer}#frames rect{stroke:#fff;stroke-width:.5}"
		".hit rect{fill:#d7f}#box{display:none}</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text x=\"8\" y=\"20\" font-size=\"16\">",
		height);
	write_text(out, title);
	fprintf(out, "</text>\n<text x=\"8\" y=\"38\">Width is %s.%s Click to zoom, Esc to return.",
		flame->options->by_calls ? "calls" : "wall time",
		flame->options->changes ? " Red grew, blue shrank." : "");
	if (flame->n_left_out)
		fprintf(out, " Contexts too narrow or deep to draw: %zu.", flame->n_left_out);
	if (flame->snapshot->lost_events)
		fprintf(out, " Lost events: %" PRIu64 ".", flame->snapshot->lost_events);
	fprintf(out,
		"</text>\n<foreignObject id=\"box\" x=\"8\" y=\"46\" width=\"240\" height=\"26\">"
		"<input xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" placeholder=\"Search\"/>"
		"</foreignObject>\n<text id=\"matched\" x=\"250\" y=\"62\"/>\n"
		"<text id=\"detail\" x=\"8\" y=\"%u\"/>\n",
		height - FOOT_HEIGHT / 3);
}

static void write_frames(struct flame *flame)
{
	const int64_t *changes = flame->options->changes;

	fputs("<g id=\"frames\">\n", flame->out);
	write_frame(flame, &flame->all, "all", 0, &(struct snapshot_node){});
	for (size_t i = 0; i < flame->n_drawn; i++) {
		const uint32_t node = flame->drawn[i];
		struct frame *frame = &flame->frames[node], *parent = parent_of(flame, node);

		frame->next = parent->next;
		parent->next += frame->total;
		write_frame(flame, frame, name_of(flame, node), changes ? changes[node] : 0,
			    &flame->snapshot->nodes.items[node]);
	}
	fprintf(flame->out, "</g>\n<script><![CDATA[\n{\n%s}\n]]></script>\n</svg>\n", script);
}

int flame_write(const struct snapshot *snapshot, const struct flame_options *options, int *fd,
		struct error *error)
{
	CLEANUP(flame_clear) struct flame flame = { .snapshot = snapshot, .options = options };
	CLEANUP(free) char *title = text_escape(options->title ?: snapshot->name ?: "");
	struct writer writer;
	int r = stacks_check(snapshot, options->by_calls, error);

	if (r < 0)
		return r;
	flame.frames = calloc(snapshot->nodes.count, sizeof(*flame.frames));
	flame.drawn = calloc(snapshot->nodes.count, sizeof(*flame.drawn));
	if (!title || !flame.frames || !flame.drawn || stacks_names(snapshot, &flame.names) < 0)
		return error_memory(error);
	r = writer_open(&writer, error);
	if (r < 0)
		return r;
	flame.out = writer.out;
	lay_out(&flame);
	write_head(&flame, title);
	write_frames(&flame);
	return writer_close(&writer, fd, error);
}
