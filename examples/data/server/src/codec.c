long codec_0000(long *s, long x);
long codec_0001(long *s, long x);
long codec_0002(long *s, long x);
long codec_0003(long *s, long x);
long codec_0004(long *s, long x);
long codec_0005(long *s, long x);
long codec_0006(long *s, long x);
long codec_0007(long *s, long x);
long codec_0000(long *s, long x) { s[1] += x * 3; return s[64] ^ x; }
long codec_0001(long *s, long x) { while (x-- > 4) s[x & 2] += s[65]; return x; }
long codec_0002(long *s, long x) { if (s[3] > x) s[66] = codec_0007(s, x + 5); return s[3]; }
long codec_0003(long *s, long x) { return x & 4 ? s[x] + 6 : s[67]; }
long codec_0004(long *s, long x) { s[5] += x * 7; return s[68] ^ x; }
long codec_0005(long *s, long x) { while (x-- > 8) s[x & 6] += s[69]; return x; }
long codec_0006(long *s, long x) { if (s[7] > x) s[70] = codec_0003(s, x + 9); return s[7]; }
long codec_0007(long *s, long x) { return x & 8 ? s[x] + 10 : s[71]; }
