// The protocol is little-endian, and so must the machine be.

//go:build !(mips || mips64 || ppc64 || s390x)

package tensor

import "unsafe"

func bytesOf[T Element](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*DTypeOf[T]().Width())
}
