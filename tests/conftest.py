from cellgraph.compiler.ir import inspection
from cellgraph.compiler.ir.verify import verify

inspection.inspectors.append(verify)
inspection.pass_inspectors.append(verify)
