// SPDX-License-Identifier: GPL-2.0
#include "export/inspection.h"

#include <inttypes.h>

#include "engine/forecast.h"
#include "engine/uprobe.h"
#include "export/writer.h"

static const char *const origin_names[] = {
	[ORIGIN_NONE] = "none",	    [ORIGIN_XRAY] = "xray",	      [ORIGIN_MCOUNT] = "mcount",
	[ORIGIN_FENTRY] = "fentry", [ORIGIN_PATCHABLE] = "patchable", [ORIGIN_PLAIN] = "plain",
	[ORIGIN_FTRACE] = "ftrace",
};

/* How far one kind of engine gets with a function. */
struct reach {
	enum probe_level level;
	const char *reason; /* why no further */
};

void inspection_clear(struct inspection *inspection)
{
	for (size_t i = 0; i < inspection->files.count; i++) {
		free(inspection->files.items[i].selection.items);
		strings_clear(&inspection->files.items[i].notes);
		image_free(inspection->files.items[i].image);
	}
	free(inspection->files.items);
	strings_clear(&inspection->notes);
}

/* @patcher is a way in of the direct engine, or NULL for uprobes. */
static struct reach find_reach(const struct image *image, const struct function *function,
			       const struct engine *patcher)
{
	struct probe probe = { .image = image, .function = function, .wanted = PROBE_TIME };
	const char *reason = NULL;

	for (; probe.wanted != PROBE_OFF; probe.wanted--) {
		const char *refusal = patcher ? forecast_patch(patcher, function, probe.wanted) :
						uprobe_site_refusal(&probe);

		if (!refusal)
			break;
		reason = refusal;
	}
	return (struct reach){ probe.wanted, reason };
}

static void add_reach(struct writer *writer, struct reach reach)
{
	add_flag(writer, "countable", reach.level >= PROBE_COUNT);
	add_flag(writer, "timable", reach.level == PROBE_TIME);
	if (reach.reason)
		add_text(writer, "reason", reach.reason);
}

static void add_engine(struct writer *writer, const char *key, struct reach reach)
{
	struct writer inner = {};

	add_reach(&inner, reach);
	writer->failed |= inner.failed;
	add_value(writer, key, inner.item);
}

static void add_engines(struct writer *writer, const struct image *image,
			const struct function *function)
{
	const struct reach direct = find_reach(image, function, &engine_direct);
	const struct reach trap = find_reach(image, function, NULL);

	add_reach(writer, direct.level > trap.level ? direct : trap);
	add_engine(writer, "direct", direct);
	add_engine(writer, "module", find_reach(image, function, &engine_direct_module));
	add_engine(writer, "trap", trap);
}

static struct reach find_kernel_reach(const struct function *function)
{
	if (function->uncountable)
		return (struct reach){ PROBE_OFF, function->uncountable };
	return (struct reach){ function->untimable ? PROBE_COUNT : PROBE_TIME,
			       function->untimable };
}

static const char *kind_of(const struct object_info *info)
{
	if (info->traits & (OBJECT_IS_KERNEL | OBJECT_IS_MODULE))
		return info->traits & OBJECT_IS_KERNEL ? "kernel" : "module";
	return info->traits & OBJECT_IS_PROGRAM ? "program" : "shared library";
}

static void add_function(struct writer *writer, const struct image *image,
			 const struct function *function)
{
	CLEANUP(strings_clear) struct strings aliases = {};
	char address[sizeof("0xffffffffffffffff")];

	snprintf(address, sizeof(address), "0x%" PRIx64,
		 object_place(image->object, function->address));
	for (size_t i = 1; i < function->n_symbols; i++)
		writer->failed |= strings_add(&aliases, function->symbols[i]) < 0;
	add_text(writer, "name", function->name);
	add_texts(writer, "aliases", &aliases);
	add_text(writer, "address", address);
	add_text(writer, "origin", origin_names[function->origin]);
	if (object_info(image->object)->traits & (OBJECT_IS_KERNEL | OBJECT_IS_MODULE))
		add_reach(writer, find_kernel_reach(function));
	else
		add_engines(writer, image, function);
	if (function->file) {
		add_text(writer, "file", function->file);
		add_number(writer, "line", function->line);
	}
	add_flag(writer, "inlined", function->inlined);
	if (function->inlined_into.count)
		add_texts(writer, "inlined_into", &function->inlined_into);
}

static const char *debug_info_of(const struct inspected *file)
{
	if (object_info(file->image->object)->traits & OBJECT_HAS_DWARF)
		return "embedded";
	/* The symbol table names the files of static functions too, but has no lines. */
	for (size_t i = 0; i < file->selection.count; i++)
		if (file->selection.items[i]->line)
			return "separate";
	return "none";
}

static void write_file(struct writer *writer, const struct inspected *file)
{
	const struct object_info *info = object_info(file->image->object);
	CLEANUP(strings_clear) struct strings origins = {};

	for (size_t i = 0; i < ARRAY_SIZE(origin_names); i++)
		if (info->origins & ORIGIN_BIT(i))
			writer->failed |= strings_add(&origins, origin_names[i]) < 0;
	add_text(writer, "path", file->image->path);
	add_text(writer, "kind", kind_of(info));
	add_text(writer, "processor", info->isa->name);
	add_text(writer, "build_id", info->build_id);
	add_flag(writer, "stripped", !(info->traits & OBJECT_HAS_SYMBOLS));
	add_text(writer, "debug_info", debug_info_of(file));
	add_texts(writer, "compiler_sites", &origins);
	add_texts(writer, "notes", &file->notes);
	flush_fields(writer);
	fputs(",\n  \"functions\": [", writer->out);
	for (size_t i = 0; i < file->selection.count; i++) {
		add_function(writer, file->image, file->selection.items[i]);
		flush_item(writer, i);
	}
	fputs(" ] }", writer->out);
}

int inspection_write(const struct inspection *inspection, int *fd, struct error *error)
{
	struct writer writer;
	const int r = writer_open(&writer, error);

	if (r < 0)
		return r;
	if (inspection->pid)
		add_number(&writer, "pid", (uint64_t)inspection->pid);
	add_texts(&writer, "notes", &inspection->notes);
	flush_fields(&writer);
	fputs(",\n  \"objects\": [", writer.out);
	for (size_t i = 0; i < inspection->files.count; i++) {
		fputs(i ? ",\n  " : "\n  ", writer.out);
		write_file(&writer, &inspection->files.items[i]);
	}
	fputs(" ] }\n", writer.out);
	return writer_close(&writer, fd, error);
}
