"""Writes a folder of first inputs for each fuzz target: seeds.py FOLDER"""

import shutil
import sys
from pathlib import Path

import mrcfile
import numpy as np
from PIL import Image

folder = Path(sys.argv[1])
shutil.copytree(Path(__file__).parents[2] / "configs", folder / "job", dirs_exist_ok=True)
for name in ["mrc", "png", "angles", "camera", "graph", "beads", "cloud", "mesh", "motion", "scanner"]:
    (folder / name).mkdir(exist_ok=True)
for number, kind in enumerate(["i1", "<i2", ">u2", "<f2", ">f4"]):
    mrcfile.write(folder / "mrc" / str(number), np.arange(24).reshape(2, 3, 4).astype(kind), True, voxel_size=2)
for mode in ["1", "L", "I;16", "LA", "P", "RGBA"]:
    Image.fromarray(np.arange(12, dtype="u1").reshape(3, 4)).convert(mode).save(folder / "png" / mode, "png")
(folder / "angles" / "0").write_text("\ufeff# degrees\r\n0\r\n 22.5\r\n\r\n-1e2\r\n", "utf-8")
(folder / "camera" / "0").write_text(
    "image size\n4,3\n\ncamera matrix\n9,0,2\n0,9,1\n0,0,1\n\nrotation\n1,0,0\n0,1,0\n0,0,1\n\ntranslation\n0\n0\n800\n"
)
(folder / "graph" / "0").write_text("1 1 1\n0 0 1.5 -2\n" + "0.5\n" * 12)
(folder / "graph" / "1").write_text("VERTEX_SE2 0 0 0 0\nVERTEX_SE2 7 1 0 0\nFIX 7\nEDGE_SE2 0 7 1 0 0 1 0 0 1 0 1\n")
(folder / "graph" / "2").write_text(
    "PARAMS_SE2OFFSET 0 1 0 2\nVERTEX_XY 3 1 2\nEDGE_PRIOR_SE2 1 0 0 0 1 0 0 1 0 1\nEDGE_PRIOR_XY 3 1 2 1 0 1\n"
    "EDGE_SE2_POINTXY_OFFSET 1 3 0 1 2 1 0 1\nEDGE_SE2_OFFSET 1 2 0 0 1 0 0 1 0 0 1 0 1\n"
)
(folder / "beads" / "0").write_text('id,"x",y (mm),z,diameter\n' + "".join(f"a,{i},2,3,1\n" for i in range(6)))
(folder / "motion" / "0").write_text('Run 1\r\nwy;time;note;wx;wz\r\n1;0;"a;\n";2;0\r\n;;;\r\n3;0,5;b;4;0\r\nTotal')
(folder / "motion" / "1").write_text("# t (s) wz wy wx\n0 1 2 3\n")
(folder / "angles" / "1").write_text("Angle (deg)\n0, 45, 90\n")
(folder / "scanner" / "nikon").write_text(
    "[XTekCT]\nName=a\nInputFolderName=D:\\b\nSrcToObject=50\nSrcToDetector=100\nDetectorPixelsX=4\nDetectorPixelsY=3\n"
    "DetectorPixelSizeX=1\nDetectorPixelSizeY=2\nProjections=2\nAngularStep=9\nObjectRoll=1\nWhiteLevel=9\nUnits=mm\n"
    "[Xrays]\nXraykV=80\nProjection\tAngle(deg)\n1:\t359.5\n2\t8.5\t0.1\n"
)
(folder / "scanner" / "bruker").write_text(
    "[System]\nScanner=SkyScan1272\n[Acquisition]\nFilename Prefix=a\nNumber of Files= 2\nNumber of Rows=3\n"
    "Number of Columns=4\nDepth (bits)=16\nImage Pixel Size (um)=5\nObject to Source (mm)=50\nOptical Axis (line)=1\n"
    "Rotation Step (deg)=9\nRotation Direction=CW\nReference Intensity=57000\nNumber of connected scans=2\n"
)
(folder / "scanner" / "mesh").write_text("# a mesh\nmtllib a.mtl\no part\nv 1 2 3\n")
PCD = b"FIELDS x y z _\nSIZE 4 4 1 2\nTYPE F F I U\nCOUNT 1 1 1 2\nWIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA "
PLY = b"ply\nformat %s 1.0\nelement face 1\nproperty list uchar int i\nelement vertex 1\n%send_header\n"
XYZ = b"property float x\nproperty short y\nproperty double z\n"
CLOUDS = [
    PCD + b"ascii\n1 2 3 4 5\n",
    PCD + b"binary\n" + bytes(13),
    PCD + b"binary_compressed\n\x0e\0\0\0\x0d\0\0\0\x0c" + bytes(13),
]
CLOUDS += [PLY % (b"ascii", XYZ) + b"1 0\n1 2 3\n", PLY % (b"binary_big_endian", XYZ) + b"\1" + bytes(18)]
for number, text in enumerate(CLOUDS):
    (folder / "cloud" / str(number)).write_bytes(text)
FACET = b"facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
FACES = b"element face 1\nproperty list uchar int vertex_indices\n"
MESHES = [
    b"v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nv 1 1 1\nf 1 2 3\nf 1/1 2//2 4\nf -5 -3 -2\nf 2 3 5\nf 3 4 5\n",
    b"solid a\n" + FACET + b"endsolid a\n",
    bytes(80) + b"\1\0\0\0" + bytes(50),
    b"ply\nformat ascii 1.0\nelement vertex 3\n" + XYZ + FACES + b"end_header\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n",
]
for number, text in enumerate(MESHES):
    (folder / "mesh" / str(number)).write_bytes(text)
