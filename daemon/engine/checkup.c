// SPDX-License-Identifier: GPL-2.0
#include "engine/checkup.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "arch/counter.h"
#include "base/host.h"
#include "engine/bpf/tracefs.h"
#include "engine/checks.h"
#include "engine/engine.h"
#include "engine/kmod/link.h"

#define YAMA "/proc/sys/kernel/yama/ptrace_scope"
#define PARANOID "/proc/sys/kernel/perf_event_paranoid"
#define UPROBE_SOURCE "/sys/bus/event_source/devices/uprobe/type"
#define AS_ROOT "run xtraced as root, outside any container"

static bool is_capable(unsigned int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

static int seize_a_child(void)
{
	const pid_t parent = getpid(), child = fork();
	int r;

	if (child == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
			pause();
		_exit(0);
	}
	if (child < 0)
		return -errno;
	r = ptrace(PTRACE_SEIZE, child, NULL, NULL) < 0 ? -errno : 0;
	kill(child, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(child, NULL, __WALL));
	return r;
}

static bool check_ptrace(struct error *text)
{
	const int r = seize_a_child();

	if (r == 0)
		return FINE(text, "a child process can be traced");
	return LACKING(text,
		       "allow ptrace in Yama and in the container's policy, and leave any debugger",
		       "a child process cannot be traced: %s", strerror(-r));
}

static bool check_yama(struct error *text)
{
	const struct setting scope = host_setting(YAMA);

	if (!scope.text[0])
		return FINE(text, "not in this kernel");
	if (scope.text[0] == '0' || (scope.text[0] < '3' && is_capable(CAP_SYS_PTRACE)))
		return FINE(text,
			    "ptrace_scope is %s, which lets this user reach running processes",
			    scope.text);
	if (scope.text[0] >= '3')
		return LACKING(text, "boot with a lower kernel.yama.ptrace_scope",
			       "ptrace_scope is %s, which forbids all ptrace", scope.text);
	return LACKING(text, "run as root, or set kernel.yama.ptrace_scope=0",
		       "ptrace_scope is %s, so %s", scope.text,
		       scope.text[0] == '1' ? "only 'record' works" : "only root may trace");
}

static bool check_reach(struct error *text)
{
	if (is_capable(CAP_SYS_PTRACE))
		return FINE(text, "CAP_SYS_PTRACE reaches every user's processes");
	return LACKING(text, "run as root to trace the others",
		       "only processes of user %u can be traced", geteuid());
}

static bool check_counter(struct error *text)
{
	if (counter_is_steady())
		return FINE(text, "it has a constant rate");
	return LACKING(
		text,
		"in a virtual machine, pass the host's invariant counter on; or time with --engine=bpf",
		"the processor promises no constant rate, so times may be off; counts are not");
}

bool check_admin(struct error *text)
{
	return is_capable(CAP_SYS_ADMIN) ? FINE(text, "this user has CAP_SYS_ADMIN") :
					   LACKING(text, AS_ROOT, "this user lacks CAP_SYS_ADMIN");
}

static bool check_perf(struct error *text)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
	};
	const struct setting level = host_setting(PARANOID);
	CLEANUP(close)
	int fd = (int)syscall(SYS_perf_event_open, &attr, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0)
		return FINE(text, "a CPU's events can be opened; perf_event_paranoid is %s",
			    level.text);
	if (!level.text[0])
		return LACKING(text, "use a kernel with CONFIG_PERF_EVENTS", "the kernel has none");
	return LACKING(text, AS_ROOT,
		       "a CPU's events cannot be opened (%s); perf_event_paranoid is %s",
		       strerror(errno), level.text);
}

static bool check_uprobes(struct error *text)
{
	return host_setting(UPROBE_SOURCE).text[0] ?
		       FINE(text, "the kernel has them") :
		       LACKING(text, "mount /sys, or use a kernel with CONFIG_UPROBE_EVENTS",
			       "the kernel shows no uprobe event source");
}

static bool check_links(struct error *text)
{
	if (multi_is_supported())
		return FINE(text, "many uprobes attach at once");
	if (!is_capable(CAP_SYS_ADMIN) && !is_capable(CAP_BPF))
		return LACKING(text, AS_ROOT, "this user may not try them");
	return LACKING(text, "Linux 6.10 has them",
		       "none that work, so attaching goes through tracefs and takes longer");
}

static bool check_btf(struct error *text)
{
	struct btf *btf;
	bool found;

	libbpf_set_print(NULL);
	btf = btf__load_vmlinux_btf();
	found = btf;
	btf__free(btf);
	return found ? FINE(text, "the kernel describes its types") :
		       LACKING(text, "use a kernel with CONFIG_DEBUG_INFO_BTF",
			       "missing, which rules out file: targets and may rule out return probes");
}

static bool check_tracefs(struct error *text)
{
	struct tracefs *tracefs;

	if (tracefs_open(&tracefs, text) < 0)
		return false;
	tracefs_free(tracefs);
	return FINE(text, "uprobe events can be defined");
}

bool check_lockdown(struct error *text)
{
	static const char *const states[] = {
		[LOCKDOWN_UNKNOWN] = "the kernel shows none",
		[LOCKDOWN_NONE] = "none",
		[LOCKDOWN_INTEGRITY] = "integrity, which allows tracing and signed modules",
		[LOCKDOWN_CONFIDENTIALITY] = "confidentiality",
	};

	return host_check_tracing(text) == 0 && FINE(text, "%s", states[host_lockdown()]);
}

bool check_module(struct error *text)
{
	CLEANUP(kmod_link_free) struct kmod_link *link = NULL;
	const int r = kmod_link_new(&link, text);

	/* Privilege is only asked for once the version has matched. */
	return (r == 0 || r == -EPERM) &&
	       FINE(text, "loaded, with protocol version %d", XTRACE_GENL_VERSION);
}

static bool check_patching(struct error *text)
{
	return engine_direct_module.check(text) == 0 &&
	       FINE(text, "it patches compiler-made sites with no stop, whatever Yama forbids");
}

static const struct check {
	const struct engine *engine;
	const char *subject;
	check_fn *run;
	bool decides; /* the engine's own check does not cover it, and it cannot do without */
} checks[] = {
	{ &engine_direct, "module", check_patching, false },
	{ &engine_direct, "ptrace", check_ptrace, true },
	{ &engine_direct, "Yama", check_yama, false },
	{ &engine_direct, "privilege", check_reach, false },
	{ &engine_direct, "cycle counter", check_counter, false },
	{ &engine_kmod, "module", check_module, false },
	{ &engine_kmod, "privilege", check_admin, false },
	{ &engine_kmod, "perf events", check_perf, true },
	{ &engine_kmod, "lockdown", check_lockdown, true },
	{ &engine_bpf, "privilege", check_admin, false },
	{ &engine_bpf, "perf events", check_perf, true },
	{ &engine_bpf, "uprobes", check_uprobes, false },
	{ &engine_bpf, "multi-uprobe links", check_links, false },
	{ &engine_bpf, "tracefs", check_tracefs, false },
	{ &engine_bpf, "BTF", check_btf, false },
	{ &engine_bpf, "lockdown", check_lockdown, false },
};

static int examine(const struct engine *engine, struct findings *findings)
{
	struct finding verdict = { .engine = engine->name };
	struct error ignored;

	verdict.ok = engine->check(&verdict.text) == 0 && FINE(&verdict.text, "works");
	for (const struct check *check = checks; check < checks + ARRAY_SIZE(checks); check++) {
		struct finding finding = { .engine = engine->name, .subject = check->subject };

		if (check->engine != engine)
			continue;
		finding.ok = check->run(&finding.text);
		if (verdict.ok && check->decides && !finding.ok) {
			verdict.ok = false;
			verdict.text = finding.text;
		}
		if (ARRAY_PUSH(findings, finding) < 0)
			return -ENOMEM;
	}
	if (!verdict.ok && engine == &engine_direct && engine_direct_module.check(&ignored) == 0)
		verdict.ok =
			FINE(&verdict.text, "works through the module alone, and not for 'record'");
	return ARRAY_PUSH(findings, verdict);
}

int checkup_run(struct findings *findings)
{
	return examine(&engine_direct, findings)       ?:
		       examine(&engine_kmod, findings) ?:
		       examine(&engine_bpf, findings)  ?:
							 checkup_kernel(findings);
}
