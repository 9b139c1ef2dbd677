// SPDX-License-Identifier: GPL-2.0
/* Linked into a workload, this runs it under XRay's flight recorder, which no variable can start.
 */
#include "../programs/counted.h"

/* A 4 MB ring. Without the zero threshold, the recorder takes back every call under 5 us. */
#define CONFIGURATION "func_duration_threshold_us=0:buffer_size=65536:buffer_max=64"

/* From <xray/xray_log_interface.h> and <xray/xray_interface.h>, which are C++. */
enum {
	REGISTRATION_OK = 0,
	PATCHED = 1,
	LOG_INITIALIZED = 2,
	LOG_FLUSHED = 2,
	LOG_FINALIZED = 4
};

int __xray_log_select_mode(const char *mode);
int __xray_log_init_mode(const char *mode, const char *configuration);
int __xray_log_finalize(void);
int __xray_log_flushLog(void);
int __xray_patch(void);

static void stop(void)
{
	REQUIRE(__xray_log_finalize() == LOG_FINALIZED);
	REQUIRE(__xray_log_flushLog() == LOG_FLUSHED);
}

/* The mode registers itself in a constructor, so this has to wait for main(). See ld's --wrap. */
int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv);

int __wrap_main(int argc, char **argv)
{
	int status;

	REQUIRE(__xray_log_select_mode("xray-fdr") == REGISTRATION_OK);
	REQUIRE(__xray_log_init_mode("xray-fdr", CONFIGURATION) == LOG_INITIALIZED);
	REQUIRE(__xray_patch() == PATCHED);
	status = __real_main(argc, argv);
	stop();
	return status;
}
