// SPDX-License-Identifier: GPL-2.0
#include "export/findings.h"

#include <string.h>

#include "export/json.h"
#include "export/writer.h"

enum section {
	SECTION_ENGINES,
	SECTION_KERNEL,
	SECTION_CHECKS,
};

static enum section section_of(const struct finding *finding)
{
	if (finding->subject)
		return SECTION_CHECKS;
	return strcmp(finding->engine, CHECKUP_KERNEL) == 0 ? SECTION_KERNEL : SECTION_ENGINES;
}

static void write_findings(struct writer *writer, const struct findings *findings,
			   enum section section)
{
	for (size_t i = 0, written = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->items[i];

		if (section_of(finding) != section)
			continue;
		add_text(writer, "engine", finding->engine);
		if (finding->subject)
			add_text(writer, "check", finding->subject);
		add_flag(writer, "ok", finding->ok);
		add_text(writer, "detail", finding->text.cause);
		if (!finding->ok)
			add_text(writer, "remedy", finding->text.remedy);
		flush_item(writer, written++);
	}
}

int findings_write(const struct findings *findings, int *fd, struct error *error)
{
	struct writer writer;
	const int r = writer_open(&writer, error);

	if (r < 0)
		return r;
	fputs("{ \"engines\": [", writer.out);
	write_findings(&writer, findings, SECTION_ENGINES);
	fputs(" ],\n  \"kernel\":", writer.out);
	write_findings(&writer, findings, SECTION_KERNEL);
	fputs(",\n  \"checks\": [", writer.out);
	write_findings(&writer, findings, SECTION_CHECKS);
	fputs(" ] }\n", writer.out);
	return writer_close(&writer, fd, error);
}

static void write_planned(struct writer *writer, const struct snapshot *snapshot)
{
	fputs(",\n  \"functions\": [", writer->out);
	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const struct snapshot_function *function = &snapshot->functions.items[i];

		json_add_label(writer, &function->label);
		if (function->untimed)
			add_text(writer, "untimed", function->untimed);
		flush_item(writer, i);
	}
	fputs(" ]", writer->out);
}

int rehearsal_write(const struct snapshot *snapshot, const struct tids *pids, int *fd,
		    struct error *error)
{
	struct writer writer;
	const int r = writer_open(&writer, error);

	if (r < 0)
		return r;
	add_flag(&writer, "dry_run", true);
	add_text(&writer, "name", snapshot->name);
	add_texts(&writer, "targets", &snapshot->targets);
	add_text(&writer, "engine", snapshot->engine);
	add_text(&writer, "engine_reason", snapshot->engine_reason);
	add_text(&writer, "way_in", snapshot->way_in);
	add_flag(&writer, "count_only", snapshot->count_only);
	add_number(&writer, "sites", snapshot->sites);
	add_texts(&writer, "notes", &snapshot->notes);
	flush_fields(&writer);
	fputs(",\n  \"pids\": [", writer.out);
	for (size_t i = 0; i < pids->count; i++)
		fprintf(writer.out, "%s %d", i ? "," : "", pids->items[i]);
	fputs(" ]", writer.out);
	json_write_skipped(&writer, snapshot);
	write_planned(&writer, snapshot);
	fputs(" }\n", writer.out);
	return writer_close(&writer, fd, error);
}
