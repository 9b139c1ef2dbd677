/* SPDX-License-Identifier: GPL-2.0 */
/* The configuration, read and checked. Documentation/xtraced.conf.rst describes the files. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "session/policy.h"
#include "session/request.h"
#include "store/history.h"

#define CONFIG_PATH "/etc/xtraced/xtraced.conf"
#define CONFIG_RULES_MAX 200
#define HTTP_MAX_SERIES 10000

struct http_settings {
	char *listen; /* the numeric address; NULL while HTTP is off */
	uint16_t port;
	uint32_t max_series;
};

struct rule {
	struct request request; /* its name is the rule's */
	char *path;
	unsigned int line;
};

struct config {
	struct policy policy;
	struct history_settings history;
	struct http_settings http;
	ARRAY(struct rule) rules;
};

/*
 * Read @path, and then the *.conf files of the conf.d beside it. A NULL @path gives the defaults.
 * The cause of a failure begins with the file and the line.
 */
int config_read(const char *path, struct config **config, struct error *error);

/* Fails if the policy refuses @rule. That is no fault of the file: a new denial must get through.
 */
int config_check_policy(const struct config *config, const struct rule *rule, struct error *error);

/* Every setting, the defaults included, as a file that means the same. */
void config_write(const struct config *config, FILE *out);

void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free)
