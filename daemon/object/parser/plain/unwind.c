// SPDX-License-Identifier: GPL-2.0
#include "object/parser/plain/unwind.h"

#include <dwarf.h>
#include <string.h>

#include "arch/decode.h"

#define FORMAT_MASK 0x0f
#define LEB_MORE 0x80
#define LEB_SIGN 0x40
#define LEB_BITS 7

/* Reads encoded values. After a failure they are all 0. */
struct reader {
	struct bytes left;
	uint64_t address;
	bool failed;
};

/* What a common information entry says about how to read its frame entries. */
struct encodings {
	Dwarf_Off offset;
	uint8_t code, exceptions;
	bool augmented, signal_frame, usable;
};

struct bytes loaded_bytes(const struct binary *binary, uint64_t address)
{
	for (size_t i = 0; i < binary->segments.count; i++) {
		const struct segment *segment = &binary->segments.items[i];
		const uint64_t into = address - segment->address;

		if (into < segment->file_size)
			return (struct bytes){ binary->file.data + segment->offset + into,
					       segment->file_size - into };
	}
	return (struct bytes){};
}

static uint64_t read_fixed(struct reader *reader, size_t size)
{
	uint64_t value = 0;

	reader->failed |= reader->left.size < size;
	if (reader->failed)
		return 0;
	memcpy(&value, reader->left.data, size);
	reader->left.data += size;
	reader->left.size -= size;
	reader->address += size;
	return le64toh(value);
}

static uint64_t read_leb(struct reader *reader, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += LEB_BITS) {
		const uint64_t byte = read_fixed(reader, 1);

		value |= (byte & ~LEB_MORE) << shift;
		if (byte & LEB_MORE)
			continue;
		if (is_signed && (byte & LEB_SIGN) && shift + LEB_BITS < 64)
			value |= UINT64_MAX << (shift + LEB_BITS);
		return value;
	}
	reader->failed = true;
	return 0;
}

static uint64_t read_number(struct reader *reader, uint8_t encoding)
{
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return read_fixed(reader, sizeof(uint64_t));
	case DW_EH_PE_udata4:
		return read_fixed(reader, sizeof(uint32_t));
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)read_fixed(reader, sizeof(int32_t));
	case DW_EH_PE_udata2:
		return read_fixed(reader, sizeof(uint16_t));
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)read_fixed(reader, sizeof(int16_t));
	case DW_EH_PE_uleb128:
		return read_leb(reader, false);
	case DW_EH_PE_sleb128:
		return read_leb(reader, true);
	default:
		reader->failed = true;
		return 0;
	}
}

static uint64_t read_pointer(struct reader *reader, uint8_t encoding)
{
	const uint64_t here = reader->address, value = read_number(reader, encoding);
	const uint8_t base = encoding & ~FORMAT_MASK;

	reader->failed |= base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel;
	return value && base == DW_EH_PE_pcrel ? here + value : value;
}

static struct encodings read_encodings(const Dwarf_CIE *cie, Dwarf_Off offset)
{
	struct reader reader = { .left = { cie->augmentation_data, cie->augmentation_data_size } };
	struct encodings found = { .offset = offset,
				   .exceptions = DW_EH_PE_omit,
				   .augmented = cie->augmentation[0] == 'z' };

	for (const char *letter = cie->augmentation + found.augmented; *letter; letter++) {
		if (*letter == 'R')
			found.code = (uint8_t)read_fixed(&reader, 1);
		else if (*letter == 'L')
			found.exceptions = (uint8_t)read_fixed(&reader, 1);
		else if (*letter == 'P')
			read_number(&reader, (uint8_t)read_fixed(&reader, 1));
		else if (*letter == 'S')
			found.signal_frame = true;
		else if (*letter != 'B' && *letter != 'G') /* these have no data */
			reader.failed = true;
	}
	found.usable = !reader.failed;
	return found;
}

static bool read_entry(struct reader *reader, const struct encodings *encodings,
		       struct unwind_entry *entry)
{
	*entry = (struct unwind_entry){ .signal_frame = encodings->signal_frame };
	entry->address = read_pointer(reader, encodings->code);
	entry->size = read_number(reader, encodings->code);
	if (encodings->augmented && read_leb(reader, false) &&
	    encodings->exceptions != DW_EH_PE_omit)
		entry->exceptions = read_pointer(reader, encodings->exceptions);
	return encodings->usable && !reader->failed && entry->size;
}

int unwind_list(const struct binary *binary, struct unwind_entries *entries)
{
	const struct section *section = binary_section(binary, ".eh_frame");
	const struct bytes table = binary_contents(binary, section);
	Elf_Data data = { .d_buf = (void *)table.data, .d_size = table.size };
	const uint8_t *ident = binary->file.data;
	struct encodings encodings = { .offset = (Dwarf_Off)-1 };
	Dwarf_CFI_Entry raw, common;
	Dwarf_Off next, unused;

	for (Dwarf_Off at = 0;
	     at < table.size && dwarf_next_cfi(ident, &data, true, at, &next, &raw) == 0;
	     at = next) {
		struct unwind_entry entry;
		struct reader reader;

		if (dwarf_cfi_cie_p(&raw))
			continue;
		if (raw.fde.CIE_pointer != encodings.offset) {
			if (dwarf_next_cfi(ident, &data, true, raw.fde.CIE_pointer, &unused,
					   &common) != 0 ||
			    !dwarf_cfi_cie_p(&common))
				continue;
			encodings = read_encodings(&common.cie, raw.fde.CIE_pointer);
		}
		reader = (struct reader){
			.left = { raw.fde.start, (size_t)(raw.fde.end - raw.fde.start) },
			.address = section->header.sh_addr + (uint64_t)(raw.fde.start - table.data),
		};
		if (read_entry(&reader, &encodings, &entry) && ARRAY_PUSH(entries, entry) < 0)
			return -ENOMEM;
	}
	return 0;
}

enum frame_state unwind_frame_state(const struct isa *isa, Dwarf_CFI *cfi, uint64_t address)
{
	CLEANUP(free) Dwarf_Frame *frame = NULL;
	Dwarf_Op room[3], *ops;
	size_t count;

	if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0)
		return FRAME_UNKNOWN;
	/* No operations, in the room given, is how libdw says "undefined". */
	if (dwarf_frame_register(frame, dwarf_frame_info(frame, NULL, NULL, NULL), room, &ops,
				 &count) == 0 &&
	    !count && ops == room)
		return FRAME_OUTERMOST;
	if (dwarf_frame_cfa(frame, &ops, &count) != 0 || !count)
		return FRAME_UNKNOWN;
	return count == 1 && ops->atom == DW_OP_bregx &&
			       ops->number == isa->decode->rules->stack_register &&
			       ops->number2 == isa->decode->rules->entry_frame_offset ?
		       FRAME_AS_AT_ENTRY :
		       FRAME_BUILT;
}

int unwind_landing_pads(const struct binary *binary, const struct unwind_entry *entry,
			struct addresses *pads)
{
	struct reader reader = { loaded_bytes(binary, entry->exceptions), entry->exceptions,
				 false };
	uint64_t base = entry->address, size;
	uint8_t encoding;

	if (!entry->exceptions)
		return 0;
	encoding = (uint8_t)read_fixed(&reader, 1);
	if (encoding != DW_EH_PE_omit)
		base = read_pointer(&reader, encoding);
	if (read_fixed(&reader, 1) != DW_EH_PE_omit)
		read_leb(&reader, false); /* where the types are */
	encoding = (uint8_t)read_fixed(&reader, 1);
	size = read_leb(&reader, false);
	if (size > reader.left.size)
		return -EILSEQ;
	reader.left.size = size;
	while (reader.left.size && !reader.failed) {
		uint64_t pad;

		read_number(&reader, encoding); /* the start and the length of the calls */
		read_number(&reader, encoding);
		pad = read_number(&reader, encoding);
		read_leb(&reader, false); /* the action */
		if (pad && ARRAY_PUSH(pads, base + pad) < 0)
			return -ENOMEM;
	}
	return reader.failed ? -EILSEQ : 0;
}
