// SPDX-License-Identifier: GPL-2.0
#include "session/kernel/vigil.h"

#include <string.h>

#include "engine/kmod/loads.h"
#include "object/kernel.h"
#include "session/kernel/files.h"
#include "session/kernel/installed.h"
#include "session/miss.h"

#define TURNS_MAX 8

struct vigil {
	struct session *session;
	struct watch *watch;
	struct kmod_link *gate; /* a socket of its own, so that a module waits for each session */
	struct strings gated;
	sd_event_source *notices;
	sd_event_source *exit;
};

static void close_gate(struct vigil *vigil)
{
	vigil->notices = sd_event_source_disable_unref(vigil->notices);
	if (!vigil->gate)
		return;
	kmod_link_free(TAKE_PTR(vigil->gate));
	kernel_expect_no_load();
}

void vigil_free(struct vigil *vigil)
{
	close_gate(vigil);
	sd_event_source_disable_unref(vigil->exit);
	strings_clear(&vigil->gated);
	free(vigil);
}

/* Also the rows that a later load adds lack those calls. */
static void doubt_module(const struct vigil *vigil, const char *name, const char *why)
{
	struct results *results = &vigil->session->results;
	char path[KMOD_NAME_BYTES + sizeof("[]")];

	snprintf(path, sizeof(path), "[%s]", name);
	results_doubt_for_good(results, path);
	results_note(results, "module %s may have run untraced: %s", name, why);
}

static void note_misses(const struct vigil *vigil, const char *name)
{
	const struct watch *watch = vigil->watch;
	struct error error;

	for (size_t i = 0; i < watch->targets.count; i++) {
		struct target *target = watch->targets.items[i];

		if ((target->traced && watch->has_probed) || target->explained ||
		    !strings_contain(&target->modules, name))
			continue;
		target->explained = true;
		explain_miss(watch, target, &error);
		results_note(watch->results, "%s; %s", error.cause, error.remedy);
	}
}

static void handle_notice(const struct vigil *vigil, const struct kmod_notice *notice)
{
	struct error error;
	const bool ours = strings_contain(&vigil->gated, notice->name);
	const int r = ours ? watch_cover(vigil->watch, false, &error) : 0;
	const bool waited = notice->going || kmod_admit(vigil->gate, notice->load);
	const struct loaded *file = kernel_files_find(vigil->watch->tracee, notice->name);

	if (!ours || (notice->going && r == 0))
		return;
	if (r < 0)
		doubt_module(vigil, notice->name, error.cause);
	else if (!waited || !file)
		doubt_module(vigil, notice->name, "it did not wait for the daemon");
	else if (file->error)
		doubt_module(vigil, notice->name, file->error->cause);
	else
		note_misses(vigil, notice->name);
}

static void handle_loss(const struct vigil *vigil)
{
	struct error ignored;

	watch_cover(vigil->watch, false, &ignored);
	for (size_t i = 0; i < vigil->gated.count; i++) {
		const char *name = vigil->gated.items[i];
		const struct loaded *file = kernel_files_find(vigil->watch->tracee, name);

		doubt_module(vigil, name, "a notice from the kernel was lost");
		if (file)
			kmod_admit(vigil->gate, file->load);
	}
}

static void take_notices(struct vigil *vigil)
{
	/* A module that loads without end must not starve the clients. */
	for (int turn = 0; vigil->gate && (turn < TURNS_MAX || vigil->gate->n_notices); turn++) {
		struct kmod_notice notice;
		const int r = kmod_link_take_notice(vigil->gate, &notice);

		if (r == -EAGAIN)
			return;
		if (r < 0)
			handle_loss(vigil);
		else
			handle_notice(vigil, &notice);
	}
}

void vigil_catch_up(struct vigil *vigil)
{
	take_notices(vigil);
	for (size_t i = 0; vigil->gate && i < vigil->gated.count; i++)
		if (!kernel_files_find(vigil->watch->tracee, vigil->gated.items[i]))
			kernel_expect_load();
}

static int handle_notices(sd_event_source *source UNUSED, int fd UNUSED, uint32_t events UNUSED,
			  void *vigil)
{
	vigil_catch_up(vigil);
	return 0;
}

static int handle_exit(sd_event_source *source UNUSED, int fd UNUSED, uint32_t events UNUSED,
		       void *data)
{
	struct vigil *vigil = data;
	struct session *session = vigil->session;

	vigil_catch_up(vigil);
	results_note(&session->results, "process %d has exited", session->spec.filter);
	session_drop(session, vigil->watch);
	session_finish_if_over(session);
	return 0;
}

static int add_modules(struct strings *names, const struct watch *watch)
{
	for (size_t i = 0; i < watch->targets.count; i++) {
		const struct strings *modules = &watch->targets.items[i]->modules;

		for (size_t j = 0; j < modules->count; j++)
			if (!strings_contain(names, modules->items[j]) &&
			    strings_add(names, modules->items[j]) < 0)
				return -ENOMEM;
	}
	return 0;
}

static int open_gate(struct vigil *vigil, struct error *error)
{
	int r = kmod_link_new(&vigil->gate, error);

	if (r < 0)
		return r;
	r = sd_event_add_io(vigil->session->roster->loop, &vigil->notices,
			    kmod_link_fd(vigil->gate), EPOLLIN, handle_notices, vigil);
	return r < 0 ? error_errno(error, r, "cannot wait for modules") : 0;
}

static int set_gate(struct vigil *vigil, struct error *error)
{
	strings_clear(&vigil->gated);
	if (add_modules(&vigil->gated, vigil->watch) < 0)
		return error_memory(error);
	if (!vigil->gated.count || vigil->session->spec.dry_run) {
		close_gate(vigil);
		return 0;
	}
	return (vigil->gate ? 0 : open_gate(vigil, error)) ?:
		       kmod_gate(vigil->gate, &vigil->gated, error);
}

/* A target of the whole kernel takes in the modules that are loaded now, except the tracer. */
static int widen(struct target *target, struct error *error)
{
	CLEANUP(strings_clear) struct strings loaded = {};
	int r = kernel_list_modules(&loaded);

	for (size_t i = 0; r == 0 && i < loaded.count; i++)
		if (strcmp(loaded.items[i], XTRACE_GENL_NAME) != 0)
			r = strings_add(&target->modules, loaded.items[i]);
	return r < 0 ? error_errno(error, r, "cannot list the kernel's modules") : 0;
}

static bool holds_module(const struct watch *watch, const char *name)
{
	const struct loaded *file = kernel_files_find(watch->tracee, name);

	for (size_t i = 0; file && file->probes.count && i < watch->holds.count; i++)
		if (watch->holds.items[i].file == file)
			return true;
	return false;
}

/* It then keeps those in which something is traced, so that no other's load has to wait. */
static void narrow(struct target *target, const struct watch *watch)
{
	for (size_t i = target->modules.count; i-- > 0;) {
		if (holds_module(watch, target->modules.items[i]))
			continue;
		free(target->modules.items[i]);
		ARRAY_SWAP_REMOVE(&target->modules, i);
	}
}

/* A module that went while it was being read or armed is no fault of the target's. */
static bool has_gone(const struct watch *watch, const struct loaded *file)
{
	struct error ignored;
	uint32_t load = 0;
	const int r = kmod_find_load(watch->tracee->kernel->link, file->module, &load, &ignored);

	return r == -ENOENT || (r == 0 && load != file->load);
}

static int check_target(const struct watch *watch, struct target *target, struct error *error)
{
	const struct loaded *file =
		target->path ? kernel_files_find(watch->tracee, target->path) : NULL;

	if (target->path && (!file || has_gone(watch, file)))
		return installed_explain(target->path, watch->results, error);
	if (file && file->error) {
		*error = *file->error;
		return -ENOEXEC;
	}
	if (!target->traced || !watch->has_probed)
		return explain_miss(watch, target, error);
	note_idle_patterns(watch->results, target);
	if (target->scope == &scope_kernel)
		narrow(target, watch);
	return 0;
}

static int watch_filter(struct vigil *vigil, struct error *error)
{
	const struct process *filter = vigil->watch->tracee->kernel->filter;
	const int r = filter ? sd_event_add_io(vigil->session->roster->loop, &vigil->exit,
					       filter->pidfd, EPOLLIN, handle_exit, vigil) :
			       0;

	return r < 0 ? error_errno(error, r, "cannot watch process %d", filter->pid) : 0;
}

int vigil_start(struct session *session, struct watch *watch, struct error *error)
{
	struct vigil *vigil = calloc(1, sizeof(*vigil));
	int r = 0;

	if (!vigil)
		return error_memory(error);
	*vigil = (struct vigil){ .session = session, .watch = watch };
	session->vigil = vigil;
	for (size_t i = 0; r == 0 && i < watch->targets.count; i++) {
		if (watch->targets.items[i]->scope != &scope_kernel)
			continue;
		watch->tracee->kernel->wants_proper = true;
		r = widen(watch->targets.items[i], error);
	}
	if (r == 0 && add_modules(&watch->tracee->kernel->wanted, watch) < 0)
		return error_memory(error);
	/* The gate comes first, so that a module is either found or announced. */
	r = r ?: set_gate(vigil, error) ?: watch_cover(watch, false, error);
	for (size_t i = 0; r == 0 && i < watch->targets.count; i++)
		r = check_target(watch, watch->targets.items[i], error);
	r = r ?: set_gate(vigil, error) ?: watch_filter(vigil, error);
	if (r == 0)
		vigil_catch_up(vigil);
	return r;
}
