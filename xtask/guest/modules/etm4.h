/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Writes ETMv4 packets for A64 code, and packs them into a formatter's frames. */
#include <linux/string.h>
#include <linux/types.h>

#define FRAME		16
#define FRAME_DATA	14	/* when each frame states its trace id */

struct packets {
	u8 bytes[512];
	int length;
	u64 address;		/* the last one written */
	int atoms, atom_count;	/* those that wait for a packet */
};

static void put_bytes(struct packets *p, u64 value, int count)
{
	for (; count--; value >>= 8)
		p->bytes[p->length++] = value;
}

static void flush_atoms(struct packets *p)
{
	static const u8 headers[] = { 0, 0xf6, 0xd8, 0xf8 };

	if (p->atom_count)
		put_bytes(p, headers[p->atom_count] | p->atoms, 1);
	p->atoms = p->atom_count = 0;
}

static void put_header(struct packets *p, u8 header)
{
	flush_atoms(p);
	put_bytes(p, header, 1);
}

static void put_atom(struct packets *p, bool is_taken)
{
	p->atoms |= is_taken << p->atom_count;
	if (++p->atom_count == 3)
		flush_atoms(p);
}

/* An A-sync, and a Trace Info whose one section is all zeros. */
static void put_sync(struct packets *p)
{
	put_header(p, 0x00);
	put_bytes(p, 0, 10);
	put_bytes(p, 0x80, 1);
	put_header(p, 0x01);
	put_bytes(p, 0x01, 2);
	p->address = 0;
}

static void put_long_address(struct packets *p, u8 header, u64 address)
{
	put_header(p, header);
	put_bytes(p, address >> 2 & 0x7f, 1);
	put_bytes(p, address >> 9 & 0x7f, 1);
	put_bytes(p, address >> 16, 6);
	p->address = address;
}

static void put_address(struct packets *p, u64 address)
{
	u64 changed = address ^ p->address;

	if (changed >> 17)
		return put_long_address(p, 0x9d, address);
	put_header(p, 0x95);
	put_bytes(p, (address >> 2 & 0x7f) | (changed >> 9 ? 0x80 : 0), 1);
	put_bytes(p, address >> 9, changed >> 9 ? 1 : 0);
	p->address = address;
}

/* Tracing starts here, in AArch64 at non-secure EL0. The context id may be NULL. */
static void put_trace_on(struct packets *p, u64 address, const u32 *context_id)
{
	put_header(p, 0x04);
	put_long_address(p, 0x85, address);
	put_bytes(p, context_id ? 0xb0 : 0x30, 1);
	if (context_id)
		put_bytes(p, *context_id, 4);
}

/* An IRQ came before the instruction at this address. */
static void put_irq(struct packets *p, u64 address)
{
	put_header(p, 0x06);
	put_bytes(p, 14 << 1 | 1, 1);
	put_address(p, address);
}

static void put_timestamp(struct packets *p, u64 counter)
{
	put_header(p, 0x02);
	for (int i = 0; i < 8; i++, counter >>= 7)
		put_bytes(p, counter | 0x80, 1);
	put_bytes(p, counter, 1);
}

/* Fills a frame with 1 to FRAME_DATA bytes of one source, and then filler, whose id is 0. */
static void pack_frame(u8 *frame, u8 id, const u8 *data, int count)
{
	u8 *flags = &frame[FRAME - 1];

	memset(frame, 0, FRAME);
	frame[0] = id << 1 | 1;
	memcpy(frame + 1, data, count);
	for (int at = 2; at <= count; at += 2) {
		*flags |= (frame[at] & 1) << at / 2;
		frame[at] &= ~1;
	}
	if (count % 2) {
		frame[count + 1] = 1;
	} else if (count < FRAME_DATA) {
		/* An id needs an even place, so it goes before the last byte, flagged as delayed. */
		frame[count] = 1;
		frame[count + 1] = data[count - 1];
		*flags |= 1 << count / 2;
	}
}
