/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Works out which way an interrupted A64 program is about to go, and never guesses.
 *
 * It knows branches, and the addition and subtraction of a constant. After any other
 * instruction it knows no register, so the next branch that needs one is the end.
 */
#include <linux/bitops.h>
#include <linux/uaccess.h>
#include <asm/ptrace.h>

#define LINK	30
/* As a register this is SP or zero, which are never known. Its bit in `known` is the flags'. */
#define FLAGS	31

struct cpu_model {
	u64 x[31], pc;
	bool n, z, c, v;
	u32 known;
};

/* What one instruction did. */
struct step {
	enum { UNKNOWN, PLAIN, NOT_TAKEN, DIRECT, INDIRECT } kind;
	bool links;
};

static struct cpu_model model_of(const struct pt_regs *regs)
{
	struct cpu_model m = {
		.pc = regs->pc, .known = ~0U,
		.n = regs->pstate & PSR_N_BIT, .z = regs->pstate & PSR_Z_BIT,
		.c = regs->pstate & PSR_C_BIT, .v = regs->pstate & PSR_V_BIT,
	};

	memcpy(m.x, regs->regs, sizeof(m.x));
	return m;
}

static bool knows(const struct cpu_model *m, int reg)
{
	return reg != FLAGS && m->known & BIT(reg);
}

static bool holds(const struct cpu_model *m, int condition)
{
	const bool tests[] = {
		m->z, m->c, m->n, m->v, m->c && !m->z, m->n == m->v, m->n == m->v && !m->z
	};

	return condition >= 14 || tests[condition >> 1] != (condition & 1);
}

/* ADD, ADDS, SUB or SUBS of a constant to a known 64-bit register. */
static void add_constant(struct cpu_model *m, u32 word)
{
	u64 a = m->x[word >> 5 & 31], b = (word >> 10 & 0xfff) << (word & BIT(22) ? 12 : 0);
	bool subtracts = word & BIT(30);
	u64 result = subtracts ? a - b : a + b;

	if (word & BIT(29)) {
		m->n = result >> 63;
		m->z = !result;
		m->c = subtracts ? a >= b : result < a;
		m->v = (subtracts ? a & ~result : ~a & result) >> 63;
		m->known |= BIT(FLAGS);
	}
	if ((word & 31) != FLAGS) {
		m->x[word & 31] = result;
		m->known |= BIT(word & 31);
	}
}

static struct step jump(struct cpu_model *m, struct step step, u64 target)
{
	if (step.links) {
		m->x[LINK] = m->pc + 4;
		m->known |= BIT(LINK);
	}
	m->pc = target;
	return step;
}

/* A conditional branch, whose offset has this many bits. */
static struct step jump_if(struct cpu_model *m, bool is_taken, u32 word, int bits)
{
	s64 words = is_taken ? sign_extend64(word >> 5, bits - 1) : 1;

	return jump(m, (struct step){ is_taken ? DIRECT : NOT_TAKEN }, m->pc + 4 * words);
}

/* Runs one instruction of the current process in the model, unless the outcome is UNKNOWN. */
static struct step run_one(struct cpu_model *m)
{
	u32 word, t, n;

	if (copy_from_user_nofault(&word, (void __user *)m->pc, sizeof(word)))
		return (struct step){ UNKNOWN };
	t = word & 31;
	n = word >> 5 & 31;

	if ((word & 0x7c000000) == 0x14000000)					/* B, BL */
		return jump(m, (struct step){ DIRECT, word >> 31 }, m->pc + 4 * sign_extend64(word, 25));
	if ((word & 0xff000010) == 0x54000000 && m->known & BIT(FLAGS))		/* B.cond */
		return jump_if(m, holds(m, word & 15), word, 19);
	if ((word & 0x7e000000) == 0x34000000 && knows(m, t))			/* CBZ, CBNZ */
		return jump_if(m, !(word >> 31 ? m->x[t] : (u32)m->x[t]) == !(word & BIT(24)), word, 19);
	if ((word & 0x7e000000) == 0x36000000 && knows(m, t)) {			/* TBZ, TBNZ */
		u64 bit = BIT_ULL((word >> 31) << 5 | (word >> 19 & 31));

		return jump_if(m, !(m->x[t] & bit) == !(word & BIT(24)), word, 14);
	}
	if ((word & 0xff9ffc1f) == 0xd61f0000 && knows(m, n))			/* BR, BLR, RET */
		return jump(m, (struct step){ INDIRECT, word & BIT(21) }, m->x[n]);
	if ((word & 0x1c000000) == 0x14000000)		/* any other branch, or a system instruction */
		return (struct step){ UNKNOWN };

	if ((word & 0x9f800000) == 0x91000000 && knows(m, n))
		add_constant(m, word);
	else
		m->known = 0;
	return jump(m, (struct step){ PLAIN }, m->pc + 4);
}
