"""The numbers and structures of 64-bit little-endian ELF, under the names that <elf.h> gives them."""

MAGIC = b"\x7fELF"
PAGE_SIZE = 0x1000  # the smallest that any machine has
LARGE_PAGE_SIZE = 0x10000  # that of many servers with aarch64

# e_ident
ELFCLASS64 = 2
ELFDATA2LSB = 1
ELFDATA2MSB = 2
EV_CURRENT = 1

# e_type
ET_EXEC = 2
ET_DYN = 3

# e_machine
EM_386 = 3
EM_PPC64 = 21
EM_S390 = 22
EM_ARM = 40
EM_X86_64 = 62
EM_AARCH64 = 183
EM_CUDA = 190
EM_AMDGPU = 224
EM_RISCV = 243
EM_BPF = 247

# A segment's type and flags
PT_LOAD = 1
PT_DYNAMIC = 2
PT_INTERP = 3
PT_NOTE = 4
PT_TLS = 7
PT_GNU_PROPERTY = 0x6474E553
PT_GNU_STACK = 0x6474E551
PF_X = 1
PF_W = 2
PF_R = 4

# A section's type and flags
SHT_PROGBITS = 1
SHT_STRTAB = 3
SHT_RELA = 4
SHT_HASH = 5
SHT_DYNAMIC = 6
SHT_NOBITS = 8
SHT_DYNSYM = 11
SHF_WRITE = 1
SHF_ALLOC = 2
SHF_EXECINSTR = 4
SHF_TLS = 0x400

# The tags of the dynamic section
DT_NULL = 0
DT_NEEDED = 1
DT_PLTRELSZ = 2
DT_HASH = 4
DT_STRTAB = 5
DT_SYMTAB = 6
DT_RELA = 7
DT_RELASZ = 8
DT_STRSZ = 10
DT_SYMENT = 11
DT_SONAME = 14
DT_RPATH = 15
DT_JMPREL = 23
DT_RUNPATH = 29
DT_GNU_HASH = 0x6FFFFEF5
DT_CONFIG = 0x6FFFFEFA
DT_DEPAUDIT = 0x6FFFFEFB
DT_AUDIT = 0x6FFFFEFC
DT_VERSYM = 0x6FFFFFF0
DT_RELACOUNT = 0x6FFFFFF9
DT_VERDEF = 0x6FFFFFFC
DT_VERNEED = 0x6FFFFFFE
DT_AUXILIARY = 0x7FFFFFFD
DT_FILTER = 0x7FFFFFFF

# A symbol's st_info has its binding in the upper four bits, and its type in the lower four.
STB_LOCAL = 0
STB_GLOBAL = 1
STB_WEAK = 2
STB_GNU_UNIQUE = 10
STT_MASK = 0xF
STT_OBJECT = 1
STT_FUNC = 2
STT_COMMON = 5
STT_TLS = 6
STV_DEFAULT = 0
SHN_UNDEF = 0
SHN_ABS = 0xFFF1

# Symbol versions
VER_NDX_GLOBAL = 1  # the version number of a symbol that has no version
VERSYM_VERSION = 0x7FFF
VERSYM_HIDDEN = 0x8000
VER_FLG_BASE = 1
VER_FLG_WEAK = 2

# Relocations whose addend is an address
R_X86_64_RELATIVE = 8
R_X86_64_IRELATIVE = 37
R_AARCH64_RELATIVE = 1027
R_AARCH64_IRELATIVE = 1032

# Relocations that give a thread-local variable's offset in the static TLS block
R_X86_64_TPOFF64 = 18
R_AARCH64_TLS_TPREL = 1030

# Notes
NT_GNU_PROPERTY_TYPE_0 = 5
GNU_PROPERTY_X86_ISA_1_NEEDED = 0xC0008002

# Structures, as formats for `struct`, and their sizes
PROGRAM_HEADER = "<IIQQQQQQ"  # Elf64_Phdr
PROGRAM_HEADER_SIZE = 56
SECTION_HEADER = "<IIQQQQIIQQ"  # Elf64_Shdr
SECTION_HEADER_SIZE = 64
DYNAMIC_ENTRY = "<qQ"  # Elf64_Dyn
DYNAMIC_ENTRY_SIZE = 16
SYMBOL = "<IBBHQQ"  # Elf64_Sym
SYMBOL_SIZE = 24
RELOCATION_SIZE = 24  # Elf64_Rela
