"""The numbers of the PE format, under the names that Microsoft's "PE Format" and <winnt.h> give them."""

MAGIC = b"MZ"
SUFFIXES = (".dll", ".pyd", ".exe")

IMAGE_FILE_MACHINE_I386 = 0x14C
IMAGE_FILE_MACHINE_AMD64 = 0x8664
IMAGE_FILE_MACHINE_ARM64 = 0xAA64
IMAGE_FILE_DLL = 0x2000

IMAGE_NT_OPTIONAL_HDR32_MAGIC = 0x10B
IMAGE_NT_OPTIONAL_HDR64_MAGIC = 0x20B
IMAGE_DLLCHARACTERISTICS_FORCE_INTEGRITY = 0x80  # the loader insists on a signature

# The data directories: the address and size of each table that the loader uses.
IMAGE_NUMBEROF_DIRECTORY_ENTRIES = 16
IMAGE_DIRECTORY_ENTRY_EXPORT = 0
IMAGE_DIRECTORY_ENTRY_IMPORT = 1
IMAGE_DIRECTORY_ENTRY_SECURITY = 4  # the certificate table, which holds the Authenticode signature
IMAGE_DIRECTORY_ENTRY_DEBUG = 6
IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT = 11
IMAGE_DIRECTORY_ENTRY_IAT = 12  # the import address table
IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT = 13
IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR = 14  # the header of a .NET assembly

# A section's flags
IMAGE_SCN_CNT_INITIALIZED_DATA = 0x40
IMAGE_SCN_MEM_READ = 0x40000000
IMAGE_SCN_MEM_WRITE = 0x80000000

# The bit that marks an import by ordinal
IMAGE_ORDINAL_FLAG32 = 1 << 31
IMAGE_ORDINAL_FLAG64 = 1 << 63

# The sizes of two tables' entries, and the offset in each of the one field that an edit rewrites
DELAY_DESCRIPTOR_SIZE = 32
DELAY_DESCRIPTOR_NAME_OFFSET = 4  # DllNameRVA
DEBUG_ENTRY_SIZE = 28
DEBUG_ENTRY_POINTER_OFFSET = 24  # PointerToRawData
