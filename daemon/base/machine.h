/* SPDX-License-Identifier: GPL-2.0 */
/* The processors that an ELF header can name. */
#pragma once

#include <elf.h>
#include <stdbool.h>

#include "base/error.h"

/* Its e_machine, in whichever byte order it is written. */
uint16_t machine_of(const Elf64_Ehdr *header);

/* Whether the file is for another processor than this program is, or is a 32-bit one. */
bool machine_is_foreign(const Elf64_Ehdr *header);

/* Say that such a file cannot be traced. Returns -ENOEXEC. */
int machine_refuse(const Elf64_Ehdr *header, struct error *error);
