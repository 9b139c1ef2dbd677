/* SPDX-License-Identifier: GPL-2.0 */
/* Names come from targets, so they are hostile until they have passed through here. */
#pragma once

/*
 * A new copy of @text that is valid UTF-8 and cannot steer a terminal: each byte of a control
 * character, a bidirectional override, a non-character or an invalid sequence becomes "\xNN".
 * Escaping twice changes nothing. Returns NULL without memory.
 */
char *text_escape(const char *text);

/* Set *@to to a new copy of @from, which may be NULL. Returns 0 or -ENOMEM. */
int text_copy(char **to, const char *from);
