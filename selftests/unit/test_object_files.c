// SPDX-License-Identifier: GPL-2.0
/* Bad files, and which files share an object. */
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "object/server.h"
#include "objects.h"

#define CORRUPTIONS 150
#define TRUNCATIONS 20

struct file {
	char *items;
	size_t count;
};

static struct file load(const char *name)
{
	struct file file;

	assert_int_equal(
		read_file_at(AT_FDCWD, fixture_path(name), SIZE_MAX, &file.items, &file.count), 0);
	return file;
}

static int store(const void *bytes, size_t size)
{
	const int fd = memfd_create("object", MFD_CLOEXEC);

	assert_int_equal(write_all(fd, bytes, size), 0);
	assert_int_equal(fchmod(fd, 0600), 0);
	return fd;
}

static struct object *open_descriptor(int fd)
{
	struct object *object = NULL;
	struct error error;

	assert_int_equal(object_open(fd, "/some/file", &object, &error), 0);
	return object;
}

static void check_refused(const void *bytes, size_t size, const char *cause)
{
	CLEANUP(close) int fd = store(bytes, size);
	struct error error = {};
	struct object *object;

	assert_int_equal(object_open(fd, "/some/file", &object, &error), -ENOEXEC);
	assert_contains(error.cause, "/some/file");
	assert_contains(error.cause, cause);
	assert_true(error.remedy[0]);
}

static void test_refusals(UNUSED void **state)
{
	CLEANUP(array_free) struct file file = load("sleds-fixed");
	CLEANUP(array_free) struct file future = load("map-3");
	CLEANUP(array_free) struct file unlinked = load("sleds-pie.twin.c.o");
	Elf64_Ehdr *header = (Elf64_Ehdr *)file.items;

	check_refused("", 0, "not an ELF file");
	check_refused("#!/bin/sh\n", 10, "script");
	check_refused(future.items, future.count, "xray_instr_map has version 3");
	check_refused(unlinked.items, unlinked.count, "not linked");
	for (size_t i = 0; i < TRUNCATIONS; i++)
		check_refused(file.items, file.count - 1 - file.count / TRUNCATIONS * i,
			      "truncated");
	check_refused(file.items, sizeof(*header) - 1, "truncated");
	check_refused(file.items, sizeof(*header) + 1, "truncated");
	header->e_machine = EM_RISCV;
	check_refused(file.items, file.count, "64-bit ELF file for RISC-V");
	header->e_machine = EM_386;
	header->e_ident[EI_CLASS] = ELFCLASS32;
	check_refused(file.items, file.count, "32-bit ELF file for i386");
}

/* Aim at the headers and at sections, since most of a small file is padding. */
static size_t pick_offset(const struct file *sound, unsigned int *seed)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)sound->items;
	const Elf64_Shdr *sections = (const Elf64_Shdr *)(sound->items + header->e_shoff);
	const Elf64_Shdr *section = &sections[rand_r(seed) % header->e_shnum];
	const size_t roll = (size_t)rand_r(seed);

	switch (rand_r(seed) % 8) {
	case 0:
		return roll % (header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr));
	case 1:
		return header->e_shoff + roll % (header->e_shnum * sizeof(Elf64_Shdr));
	default:
		return (section->sh_offset + roll % (section->sh_size + 1)) % sound->count;
	}
}

static void test_corruption(UNUSED void **state)
{
	CLEANUP(array_free) struct file sound = load("sleds-shared");
	const struct strings none = {};
	unsigned int seed = 1, accepted = 0;

	for (int round = 0; round < CORRUPTIONS; round++) {
		CLEANUP(close) int fd = store(sound.items, sound.count);
		CLEANUP(object_unref) struct object *object = NULL;
		CLEANUP(array_free) struct selection all = {};
		struct error error = {};
		int r;

		for (int left = 1 + rand_r(&seed) % 40; left; left--) {
			const uint8_t byte = (uint8_t)rand_r(&seed);

			assert_int_equal(pwrite(fd, &byte, 1, (off_t)pick_offset(&sound, &seed)),
					 1);
		}
		r = object_open(fd, "damaged", &object, &error) ?:
			    object_select(object, &(struct selector){ &none, &none, NULL }, &all,
					  NULL, &error);
		if (r < 0 && (r != -ENOEXEC || strstr(error.cause, "parser") || !error.remedy[0]))
			fail_msg("round %d: %s", round, error.cause);
		accepted += r == 0;
	}
	assert_in_range(accepted, 1, CORRUPTIONS - 1);
}

/* It grows with every child that has ended. */
static long child_faults(void)
{
	struct rusage usage;

	server_stop();
	getrusage(RUSAGE_CHILDREN, &usage);
	return usage.ru_minflt;
}

static void test_repeats_start_no_child(UNUSED void **state)
{
	const struct function *leaf = NULL;
	long faults = child_faults();

	/* A file that has only just changed is not remembered. */
	sleep_ns(50 * NS_PER_MS);
	for (int i = 0; i < 3; i++) {
		CLEANUP(object_unref) struct object *object = fixture_open("sleds-pie");

		leaf = leaf ?: select_one(object, "leaf");
		assert_ptr_equal(select_one(object, "leaf"), leaf);
		assert_int_equal(child_faults() > faults, i == 0);
		faults = child_faults();
	}
}

static void test_only_equal_bytes_share(UNUSED void **state)
{
	CLEANUP(array_free) struct file file = load("sleds-fixed");
	CLEANUP(close) int first = store(file.items, file.count);
	CLEANUP(close) int equal = store(file.items, file.count);
	CLEANUP(close) int patched = store(file.items, file.count);
	CLEANUP(close) int writable = store(file.items, file.count);
	CLEANUP(object_unref) struct object *object = open_descriptor(first);
	CLEANUP(object_unref) struct object *copy = open_descriptor(equal);
	CLEANUP(object_unref) struct object *forged = NULL;
	CLEANUP(object_unref) struct object *exposed = NULL;
	uint64_t offset;

	assert_ptr_equal(copy, object);
	assert_int_equal(
		object_file_offset(object, select_one(object, "leaf")->sites[0].address, &offset),
		0);
	assert_int_equal(pwrite(patched, "\0", 1, (off_t)offset), 1);
	forged = open_descriptor(patched);
	assert_string_equal(object_info(forged)->build_id, object_info(object)->build_id);
	assert_non_null(select_one(forged, "leaf")->uncountable);

	assert_int_equal(fchmod(writable, 0666), 0);
	exposed = open_descriptor(writable);
	assert_ptr_not_equal(exposed, object);

	/* The other copy serves when one is gone. */
	assert_int_equal(ftruncate(first, 0), 0);
	assert_null(select_one(object, "main")->untimable);
	assert_int_equal(object_file_offset(object, 0, &offset), -ERANGE);
}

static void test_rewritten_file(UNUSED void **state)
{
	CLEANUP(array_free) struct file old = load("sleds-lld");
	CLEANUP(array_free) struct file new = load("names-dynamic");
	CLEANUP(close) int fd = store(old.items, old.count);
	CLEANUP(object_unref) struct object *before = open_descriptor(fd);
	CLEANUP(object_unref) struct object *after = NULL;
	struct selection selection = {};
	const struct strings none = {};
	struct error error;

	assert_int_equal(pwrite(fd, new.items, new.count, 0), new.count);
	assert_int_equal(ftruncate(fd, (off_t) new.count), 0);
	assert_int_equal(object_select(before, &(struct selector){ &none, &none, NULL }, &selection,
				       NULL, &error),
			 -ESTALE);
	after = open_descriptor(fd);
	assert_true(object_info(after)->traits & OBJECT_CXX);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_refusals),
		cmocka_unit_test(test_corruption),
		cmocka_unit_test(test_repeats_start_no_child),
		cmocka_unit_test(test_only_equal_bytes_share),
		cmocka_unit_test(test_rewritten_file),
	};

	object_parser_main(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
